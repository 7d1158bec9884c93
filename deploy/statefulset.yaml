# Three fleet hosts, from the image of deploy/Dockerfile. Join each with:
#   fleet host add pod0 --via 'kubectl exec -i fleet-0 -- sh -c'
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fleet
spec:
  replicas: 3
  # No Service of this name is needed: fleet listens on no port.
  serviceName: fleet
  podManagementPolicy: Parallel
  # Replacing a pod ends its agents, so that happens only when you delete it.
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app.kubernetes.io/name: fleet
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fleet
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
    spec:
      # Agents run commands that nobody reviewed.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        # Otherwise each start would make the owner-only files readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: fleet
          image: fleet-host
          imagePullPolicy: IfNotPresent
          envFrom:
            # kubectl create secret generic fleet-keys --from-literal=ANTHROPIC_API_KEY=…
            - secretRef:
                name: fleet-keys
                optional: true
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: '1'
              memory: 2Gi
          volumeMounts:
            - name: home
              mountPath: /home/node
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
