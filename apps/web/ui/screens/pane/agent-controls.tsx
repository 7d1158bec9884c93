import { Download, GitFork, RefreshCw, Trash2, Undo2 } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { toPaneParams } from '#client/pane-params';
import { FleetError } from '#protocol/errors';
import type { Params, Result } from '#protocol/methods';
import type { PaneSummary } from '#protocol/methods/inbox';
import { sanitizeLine } from '#protocol/text';
import { Button, IconButton } from '../../components/button.tsx';
import { ErrorNotice, Loading } from '../../components/feedback.tsx';
import { showToast } from '../../components/toast.tsx';
import { daemon } from '../../connection/daemon.ts';
import { useQuery } from '../../connection/hooks.ts';
import { type Selection, usePaneAction, useSelection } from './pane-actions.ts';
import { CompactButton } from './pane-status.tsx';

interface TextFormProps {
  label: string;
  placeholder: string;
  action: string;
  isDisabled?: boolean;
  /** `clear` empties the field. */
  onSubmit: (text: string, clear: () => void) => void;
}

function TextForm({ label, placeholder, action, isDisabled, onSubmit }: TextFormProps): ReactNode {
  const [text, setText] = useState('');
  return (
    <form
      className="row"
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit(text.trim(), () => setText(''));
      }}
    >
      <input
        className="input"
        aria-label={label}
        placeholder={placeholder}
        autoCapitalize="none"
        spellCheck={false}
        value={text}
        onChange={({ target }) => setText(target.value)}
      />
      <Button type="submit" disabled={isDisabled || text.trim() === ''}>
        {action}
      </Button>
    </form>
  );
}

function SelectField({
  label,
  selection,
  options,
}: {
  label: string;
  selection: Selection;
  options: string[][];
}): ReactNode {
  return (
    <label className="control-field">
      <strong>{label}</strong>
      <select className="input" value={selection.value} onChange={({ target }) => selection.select(target.value)}>
        {options.map(([value, text]) => (
          <option key={value} value={value}>
            {sanitizeLine(text ?? value ?? '')}
          </option>
        ))}
      </select>
    </label>
  );
}

/** Saved as a file and never shown, because the exported page has scripts. */
async function downloadExport(pane: PaneSummary): Promise<void> {
  const { html } = await daemon.call('conversation.export', toPaneParams(pane));
  const href = URL.createObjectURL(new Blob([html], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: `${pane.name}.html` }).click();
  URL.revokeObjectURL(href);
}

function TreeControls({ pane, thinkingLevels }: { pane: PaneSummary; thinkingLevels: string[] }): ReactNode {
  const target = toPaneParams(pane);
  const { data, error, reload } = useQuery('conversation.ls', target, pane.since);
  const action = usePaneAction(pane, 'tree');
  const thinking = useSelection(data?.thinking_level, async (level) => {
    return (await daemon.call('conversation.thinking', { ...target, level })).thinking_level;
  });
  const conversation = useSelection(data?.conversation, async (id) => {
    return (await daemon.call('conversation.switch', { ...target, target: id }).finally(reload)).conversation;
  });
  if (!data) return error ? <ErrorNotice error={error} onRetry={reload} /> : <Loading />;
  const changeTree = (change: () => Promise<unknown>, confirmation: string): void =>
    action.run(async () => {
      await change().finally(reload);
      showToast(confirmation);
    });
  const options = data.conversations.map(({ id, title }) => [id, title || 'Empty conversation']);
  if (!options.some(([id]) => id === data.conversation)) options.unshift([data.conversation, 'New conversation']);
  return (
    <>
      <SelectField label="Thinking level" selection={thinking} options={thinkingLevels.map((level) => [level])} />
      <SelectField label="Current conversation" selection={conversation} options={options} />
      {data.tree.length > 0 && (
        <div className="card list">
          {data.tree.map(({ id, role, text, active }) => (
            <div key={id} className={active ? 'tree-node' : 'tree-node muted'}>
              <strong>{role === 'user' ? 'You' : 'Agent'}</strong>
              <span className="truncate grow">{sanitizeLine(text)}</span>
              {role === 'user' && (
                <IconButton
                  icon={GitFork}
                  label="Fork before this prompt"
                  disabled={action.isDisabled}
                  onClick={() => changeTree(() => daemon.call('conversation.fork', { ...target, entry: id }), 'Forked')}
                />
              )}
              <IconButton
                icon={Undo2}
                label={role === 'user' ? 'Switch to before this prompt' : 'Switch to after this reply'}
                disabled={action.isDisabled}
                onClick={() =>
                  changeTree(() => daemon.call('conversation.switch', { ...target, target: id }), 'Switched')
                }
              />
            </div>
          ))}
        </div>
      )}
      <Button icon={Download} disabled={action.isDisabled} onClick={() => action.run(() => downloadExport(pane))}>
        Export as HTML
      </Button>
    </>
  );
}

function PackageControls({ pane }: { pane: PaneSummary }): ReactNode {
  const target = { host: pane.host, agent: pane.agent ?? '' };
  const action = usePaneAction(pane, 'package');
  const { data, error, reload } = useQuery('package', action.isPending ? undefined : { ...target, action: 'ls' });
  const [packages, setPackages] = useState<Result<'package'>['packages']>();
  if (data && data.packages !== packages) setPackages(data.packages);
  const [change, setChange] = useState<Partial<Params<'package'>> & { error?: FleetError }>();
  const changePackage = (request: Pick<Params<'package'>, 'action' | 'source'>, onSuccess?: () => void): void =>
    action.run(async () => {
      setChange(request);
      await daemon.call('package', { ...target, ...request }).then(
        () => {
          showToast('The agent loads the change after /reload or a restart.');
          onSuccess?.();
        },
        (failure: unknown) => setChange({ error: FleetError.from(failure) }),
      );
    });
  return (
    <section className="control-field" aria-label="Packages">
      <strong>Packages on {pane.host}</strong>
      {error && <ErrorNotice error={error} onRetry={reload} />}
      {!packages && !error && <p className="muted">Loading…</p>}
      {packages?.length === 0 && <p className="muted">None is installed.</p>}
      {packages && packages.length > 0 && (
        <div className="card list">
          {packages.map(({ source }) => (
            <div key={source} className="tree-node">
              <code className="truncate grow">{sanitizeLine(source)}</code>
              <IconButton
                icon={RefreshCw}
                label={`Update ${source}`}
                disabled={action.isDisabled}
                onClick={() => changePackage({ action: 'update', source })}
              />
              <IconButton
                icon={Trash2}
                label={`Remove ${source}`}
                disabled={action.isDisabled}
                onClick={() => changePackage({ action: 'rm', source })}
              />
            </div>
          ))}
        </div>
      )}
      {action.isPending && change?.source && (
        <p role="status" className="muted">
          {change.action === 'rm' ? 'Removing' : 'Installing'} <code>{change.source}</code>…
        </p>
      )}
      {change?.error && <ErrorNotice error={change.error} />}
      <TextForm
        label="Package source"
        placeholder="npm:NAME or git:HOST/REPOSITORY"
        action="Install"
        isDisabled={action.isDisabled}
        onSubmit={(source, clear) => changePackage({ action: 'add', source }, clear)}
      />
    </section>
  );
}

interface AgentControlsProps {
  pane: PaneSummary;
  info: Result<'conversation.info'>;
  model: Selection;
}

/** Shows only the operations that the agent has. */
export function AgentControls({ pane, info: { operations, thinking_levels }, model }: AgentControlsProps): ReactNode {
  return (
    <section className="agent-controls" aria-label="Controls">
      {operations.includes('model') && (
        <div className="control-field">
          <strong>Model</strong>
          <TextForm
            label="Model"
            placeholder={model.value ?? 'The agent’s name for it'}
            action="Change"
            onSubmit={(name, clear) => {
              model.select(name);
              clear();
            }}
          />
        </div>
      )}
      {operations.includes('compact') && (
        <div className="row">
          <p className="grow">
            <strong>Context</strong>
            <br />
            <span className="muted">The agent replaces its history with a summary.</span>
          </p>
          <CompactButton pane={pane} />
        </div>
      )}
      {operations.includes('tree') && <TreeControls pane={pane} thinkingLevels={thinking_levels} />}
      {operations.includes('packages') && <PackageControls pane={pane} />}
    </section>
  );
}
