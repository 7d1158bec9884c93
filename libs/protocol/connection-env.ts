/** The variables that configure connections to other machines. None of them is a secret. */
const CONNECTION_VARIABLES = [
  'PATH',
  'SSH_AUTH_SOCK',
  'KRB5CCNAME',
  'KUBECONFIG',
  'DOCKER_HOST',
  'DOCKER_CONTEXT',
  'DOCKER_CONFIG',
  'DOCKER_CERT_PATH',
  'DOCKER_TLS_VERIFY',
  'CONTAINER_HOST',
  'CONTAINER_CONNECTION',
  'AWS_PROFILE',
  'AWS_REGION',
  'CLOUDSDK_CONFIG',
  'CLOUDSDK_ACTIVE_CONFIG_NAME',
  'SLURM_CONF',
];

/** Reads the variables by name, because enumerating `process.env` is slow and every command calls this. */
export function pickConnectionEnv(env: Record<string, string | undefined>): Record<string, string> {
  return Object.fromEntries(CONNECTION_VARIABLES.flatMap((name) => (env[name] ? [[name, env[name]]] : [])));
}
