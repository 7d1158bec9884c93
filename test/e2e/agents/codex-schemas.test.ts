import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { codex } from '../../../apps/hostd/agents/codex.ts';
import { AppServerSession } from '../../../apps/hostd/agents/codex-app-server.fixture.ts';
import { Notification, ServerRequest, ThreadResponse } from '../../../apps/hostd/agents/codex-messages.ts';
import { installAgents } from '../../support/agents.ts';

/** Returns the alternatives of a JSON Schema, each without references, unions and lists of types or values. */
function listVariants(schema, root) {
  if (schema === true) return [{}];
  const { $ref, allOf, anyOf, oneOf, enum: values, ...own } = schema;
  if ($ref) return listVariants(root.definitions[$ref.split('/').at(-1)], root);
  const branches = allOf ?? anyOf ?? oneOf;
  if (branches)
    return branches
      .flatMap((branch) => listVariants(branch, root))
      .map((branch) => ({
        ...own,
        ...branch,
        ...(own.properties && {
          properties: { ...own.properties, ...branch.properties },
          required: [...(own.required ?? []), ...(branch.required ?? [])],
        }),
      }));
  const methods = own.properties?.method?.enum;
  if (methods)
    return methods.map((method) => ({ ...own, properties: { ...own.properties, method: describeValue(method) } }));
  return values?.map((value) => ({ ...own, const: value })) ?? [own.type].flat().map((type) => ({ ...own, type }));
}

/**
 * Returns the paths in fleet's schema `ours` for which Codex's schema `theirs` has no counterpart. A message that fleet
 * reads must accept null where Codex sends it, and one that it writes must have all required properties.
 */
function findMismatches(ours, theirs, options: { root: object; isWritten: boolean }, path = ''): string[] {
  const [ourVariants, theirVariants] = [listVariants(ours, ours), listVariants(theirs, options.root)];
  const compareVariant = (our, their): string[] => {
    if (!our.type || !their.type) return [];
    if (our.type.replace('integer', 'number') !== their.type.replace('integer', 'number')) return [path];
    if ('const' in our && 'const' in their && our.const !== their.const) return [`${path}=${our.const}`];
    if (our.items) return findMismatches(our.items, their.items, options, `${path}[]`);
    const missing = options.isWritten ? (their.required ?? []).filter((key) => !(key in our.properties)) : [];
    return Object.entries(our.properties ?? {})
      .flatMap(([key, property]) => {
        const counterpart = their.properties?.[key] ?? their.additionalProperties;
        return counterpart ? findMismatches(property, counterpart, options, `${path}.${key}`) : [`${path}.${key}`];
      })
      .concat(missing.map((key) => `${path}.${key}`));
  };
  const rejectsNull = ourVariants.every(({ type }) => type && type !== 'null');
  if (!options.isWritten && rejectsNull && theirVariants.some(({ type }) => type === 'null')) return [`${path}=null`];
  return ourVariants
    .filter(({ type }) => type !== 'null')
    .flatMap((our) => theirVariants.map((their) => compareVariant(our, their)).sort((a, b) => a.length - b.length)[0]);
}

/** Returns the schema that matches only `value`. */
function describeValue(value) {
  if (Array.isArray(value)) return { type: 'array', items: { anyOf: value.map(describeValue) } };
  if (typeof value !== 'object') return { type: typeof value, const: value };
  const entries = Object.entries(value).map(([key, field]) => [key, describeValue(field)]);
  return { type: 'object', properties: Object.fromEntries(entries) };
}

test('the messages that fleet reads and writes match the schemas that Codex generates', async () => {
  const home = mkdtempSync(join(tmpdir(), 'codex-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  const { binDir } = installAgents({ home, modelUrl: 'http://127.0.0.1:1', trust: [] });
  const outputDirectory = join(home, 'schemas');
  execFileSync(
    join(binDir, 'codex'),
    ['app-server', 'generate-json-schema', '--experimental', '--out', outputDirectory],
    {
      env: { HOME: home, PATH: '/usr/bin:/bin' },
      stdio: 'pipe',
    },
  );
  const compare = (ours, name, isWritten) => {
    const root = JSON.parse(readFileSync(join(outputDirectory, `${name}.json`), 'utf8'));
    return findMismatches(ours, root, { root, isWritten }, name);
  };
  const checkRead = (schema, name) => compare(z.toJSONSchema(schema, { io: 'input' }), name, false);
  const checkWritten = (values, name) => compare({ anyOf: values.map(describeValue) }, name, true);

  expect(checkRead(Notification, 'ServerNotification')).toEqual([]);
  expect(checkRead(ServerRequest, 'ServerRequest')).toEqual([]);
  expect(checkRead(ThreadResponse, 'v2/ThreadStartResponse')).toEqual([]);
  expect(checkRead(ThreadResponse, 'v2/ThreadResumeResponse')).toEqual([]);

  const launchRequest = { cwd: home, env: { HOME: home }, conversation: 'unused', fleetCommand: 'fleet' };
  const { state } = await codex.headless.launch(
    { ...launchRequest, args: ['-m', 'gpt', '--approve-for-me'], evidence: { id: 'main' } },
    { startedAt: 0, prompt: 'go' },
  );
  const resumed = AppServerSession.open(state);
  resumed.runOperation('compact');
  const session = AppServerSession.openTurn();
  for (const operation of ['steer', 'interrupt', 'setModel']) session.runOperation(operation, 'text');
  const calls = [...resumed.written, ...session.written].filter(({ id }) => id !== undefined);
  expect(new Set(calls.map(({ method }) => method)).size).toBe(8);
  expect(checkWritten(calls, 'ClientRequest')).toEqual([]);

  const item = { turnId: 'turn', itemId: 'call' };
  const form = { mode: 'form', serverName: 'db', message: 'run?', requestedSchema: {} };
  for (const [method, params, name] of [
    [
      'item/commandExecution/requestApproval',
      { ...item, proposedExecpolicyAmendment: ['ls'] },
      'CommandExecutionRequestApproval',
    ],
    ['item/fileChange/requestApproval', item, 'FileChangeRequestApproval'],
    ['item/permissions/requestApproval', { permissions: { network: { enabled: true } } }, 'PermissionsRequestApproval'],
    ['mcpServer/elicitation/request', form, 'McpServerElicitationRequest'],
    ['item/tool/requestUserInput', { ...item, questions: [{ id: 'size', question: 'Size?' }] }, 'ToolRequestUserInput'],
  ] as const) {
    const answers = session.request(method, 0, params).choices?.map((label) => ({ type: 'choice', label })) ?? [
      { type: 'answers', answers: [['Large']] },
    ];
    const results = answers.map((answer) => {
      session.runOperation('answer', session.request(method, 1, params).id, answer);
      return session.written.at(-1).result;
    });
    expect(checkWritten(results, `${name}Response`)).toEqual([]);
  }

  // The comparison detects a renamed property, a changed type, an unknown value and a missing property.
  expect(checkRead(z.object({ modell: z.string(), cwd: z.number() }), 'v2/ThreadStartResponse')).toHaveLength(2);
  expect(checkWritten([{ decision: 'approve' }, {}], 'FileChangeRequestApprovalResponse')).toHaveLength(2);
});
