import './pairing.css';
import { type ReactNode, useState } from 'react';
import { FleetError } from '#protocol/errors';
import { Button } from '../../components/button.tsx';
import { ErrorNotice } from '../../components/feedback.tsx';
import { redeemPairingCode } from '../../connection/gateway.ts';
import { findPairingCode } from '../../connection/session.ts';

/** An installed app on iOS shares no storage with Safari and opens no links, so it needs the field. */
export function PairingScreen({ error: initialError }: { error: FleetError | undefined }): ReactNode {
  const [link, setLink] = useState('');
  const [error, setError] = useState(initialError);
  const code = findPairingCode(link);
  const isDefaultOrigin = location.origin.startsWith('http://127.0.0.1:');
  return (
    <main className="pairing">
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          redeemPairingCode(code ?? '').then(
            () => location.reload(),
            (cause: unknown) => setError(FleetError.from(cause)),
          );
        }}
      >
        <img src="/icon.svg" alt="" width={44} height={44} />
        <h1>Pair this browser</h1>
        <p className="muted">
          Run this in a terminal outside fleet. Then open the link that it prints, or paste it here.
        </p>
        <pre className="code-block">fleet web pair{!isDefaultOrigin && ` --origin ${location.origin}`}</pre>
        {error && <ErrorNotice error={error} />}
        <div className="row">
          <input
            className="input"
            aria-label="Pairing link"
            placeholder="Pairing link"
            autoComplete="off"
            value={link}
            onChange={({ target }) => setLink(target.value)}
          />
          <Button type="submit" variant="primary" disabled={!code}>
            Pair
          </Button>
        </div>
      </form>
    </main>
  );
}
