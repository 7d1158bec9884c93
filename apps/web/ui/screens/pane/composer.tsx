import { ArrowUp, CornerDownRight, Image, ImagePlus, ListEnd, Square, X } from 'lucide-react';
import { type ReactNode, useRef } from 'react';
import { appendImagePaths, uploadImage } from '#client/image-upload';
import { toPaneParams } from '#client/pane-params';
import { FleetError } from '#protocol/errors';
import type { PaneSummary } from '#protocol/methods/inbox';
import { Button, IconButton } from '../../components/button.tsx';
import { showToast } from '../../components/toast.tsx';
import { daemon } from '../../connection/daemon.ts';
import { createStore, type Store } from '../../connection/store.ts';
import { reportDelivery, usePaneAction } from './pane-actions.ts';

interface Draft {
  text: string;
  /** `path` is on the pane's host. */
  images: { name: string; path: string }[];
  uploadCount: number;
}

const draftStores = new Map<string, Store<Draft>>();

/** A draft outlives its composer, since an upload or a send may end after the user has left. It survives a reload. */
function getDraftStore(paneId: string): Store<Draft> {
  const key = `fleet.draft.${paneId}`;
  const cached = draftStores.get(key);
  if (cached) return cached;
  const stored = JSON.parse(localStorage.getItem(key) ?? '{}') as Partial<Draft>;
  const store = createStore<Draft>({ text: '', images: [], ...stored, uploadCount: 0 });
  const set = (draft: Draft): void => {
    store.set(draft);
    if (draft.text || draft.images.length > 0) localStorage.setItem(key, JSON.stringify(draft));
    else localStorage.removeItem(key);
  };
  draftStores.set(key, { ...store, set });
  return draftStores.get(key)!;
}

interface ComposerProps {
  pane: PaneSummary;
  operations: readonly string[];
}

export function Composer({ pane, operations }: ComposerProps): ReactNode {
  const store = getDraftStore(pane.id);
  const { text, images, uploadCount } = store.useValue();
  const updateDraft = (change: Partial<Draft>): void => store.set({ ...store.get(), ...change });
  const fileInput = useRef<HTMLInputElement>(null);
  const [sending, interrupting] = [usePaneAction(pane, 'send'), usePaneAction(pane, 'interrupt')];
  const target = toPaneParams(pane);
  const isTurnRunning = pane.alive && (pane.state === 'working' || pane.state === 'blocked');
  const hasContent = text.trim() !== '' || images.length > 0;
  const canSend = pane.alive && !sending.isDisabled && uploadCount === 0 && hasContent;
  const canSteer = isTurnRunning && operations.includes('steer');

  const sendDraft = (shouldSteer: boolean): void =>
    sending.run(async () => {
      const paths = images.map(({ path }) => path);
      const params = { ...target, text: appendImagePaths(text, paths) };
      reportDelivery(
        await (shouldSteer ? daemon.call('steer', params) : daemon.call('send', { ...params, enter: true })),
      );
      updateDraft({ text: '', images: store.get().images.filter((image) => !images.includes(image)) });
    });
  const attachImage = async (file: File): Promise<void> => {
    updateDraft({ uploadCount: store.get().uploadCount + 1 });
    try {
      const path = await uploadImage(daemon, target, file);
      updateDraft({ images: [...store.get().images, { name: file.name, path }] });
    } catch (error) {
      showToast(FleetError.from(error));
    }
    updateDraft({ uploadCount: store.get().uploadCount - 1 });
  };
  const attachImages = (files: FileList): void => Array.from(files).forEach((file) => void attachImage(file));

  return (
    <div className="composer">
      {(images.length > 0 || uploadCount > 0) && (
        <div className="composer-images">
          {images.map((image) => (
            <span key={image.path} className="composer-image">
              <Image />
              <span className="truncate">{image.name}</span>
              <IconButton
                icon={X}
                label={`Remove ${image.name}`}
                onClick={() => updateDraft({ images: images.filter((each) => each !== image) })}
              />
            </span>
          ))}
          {uploadCount > 0 && <span role="status">Uploading…</span>}
        </div>
      )}
      <textarea
        rows={1}
        aria-label="Message"
        placeholder={isTurnRunning ? 'Write a follow-up…' : `Message ${pane.agent}…`}
        value={text}
        readOnly={sending.isPending}
        onChange={(event) => updateDraft({ text: event.target.value })}
        onPaste={(event) => {
          // An office program copies a text together with a picture of it.
          if (event.clipboardData.files.length === 0 || event.clipboardData.getData('text/plain')) return;
          event.preventDefault();
          attachImages(event.clipboardData.files);
        }}
        onKeyDown={(event) => {
          // A touch keyboard has no Shift+Enter, so its Enter adds a line.
          const addsLine = event.shiftKey || event.nativeEvent.isComposing || matchMedia('(pointer: coarse)').matches;
          if (event.key !== 'Enter' || addsLine) return;
          event.preventDefault();
          if (canSend) sendDraft(canSteer && (event.ctrlKey || event.metaKey));
        }}
      />
      <div className="composer-actions">
        <input
          ref={fileInput}
          type="file"
          accept="image/png,image/jpeg,image/gif,image/webp"
          multiple
          hidden
          onChange={(event) => {
            attachImages(event.target.files!);
            event.target.value = '';
          }}
        />
        <IconButton icon={ImagePlus} label="Attach an image" onClick={() => fileInput.current?.click()} />
        <span className="grow" />
        {isTurnRunning && operations.includes('interrupt') && (
          <Button
            variant="danger"
            icon={Square}
            disabled={interrupting.isDisabled}
            onClick={() => interrupting.run(() => daemon.call('interrupt', target))}
          >
            Interrupt
          </Button>
        )}
        {canSteer && (
          <Button
            icon={CornerDownRight}
            title="Add to the running turn (Ctrl+Enter)"
            disabled={!canSend}
            onClick={() => sendDraft(true)}
          >
            Steer
          </Button>
        )}
        <Button
          variant="primary"
          icon={isTurnRunning ? ListEnd : ArrowUp}
          title={isTurnRunning ? 'Send when the turn has ended (Enter)' : undefined}
          disabled={!canSend}
          onClick={() => sendDraft(false)}
        >
          {isTurnRunning ? 'Queue' : 'Send'}
        </Button>
      </div>
    </div>
  );
}
