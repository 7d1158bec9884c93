import './styles/theme.css';
import './styles/components.css';
import { createRoot } from 'react-dom/client';
import { App } from './app/app.tsx';
import { startSession } from './connection/session.ts';

startSession();
createRoot(document.getElementById('root')!).render(<App />);
