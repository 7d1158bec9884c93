import { memo, type ReactNode } from 'react';
import ReactMarkdown, { type Components } from 'react-markdown';
import remarkGfm from 'remark-gfm';
import { sanitizeLines } from '#protocol/text';

/** A relative URL would lead into this app. */
const filterWebUrl = (url: string): string | undefined => (/^https?:\/\//i.test(url) ? url : undefined);

function ExternalLink({ href, children }: { href?: string; children?: ReactNode }): ReactNode {
  if (!href) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

/** The page's outline must not depend on an agent's heading levels. */
const Heading = ({ children }: { children?: ReactNode }): ReactNode => <p className="markdown-heading">{children}</p>;

const COMPONENTS: Components = {
  a: ({ href, children }) => <ExternalLink href={href}>{children}</ExternalLink>,
  // Loading an image would send its URL, which the agent chose, to a server.
  img: ({ src, alt }) => <ExternalLink href={src}>[image: {alt || src}]</ExternalLink>,
  input: ({ checked }) => (checked ? '☑' : '☐'),
  ...Object.fromEntries(['h1', 'h2', 'h3', 'h4', 'h5', 'h6'].map((tag) => [tag, Heading])),
};
const PLUGINS = [remarkGfm];

/** Renders untrusted Markdown. react-markdown shows embedded HTML as text. */
export const Markdown = memo(({ text }: { text: string }): ReactNode => (
  <div className="markdown">
    <ReactMarkdown components={COMPONENTS} remarkPlugins={PLUGINS} urlTransform={filterWebUrl}>
      {sanitizeLines(text.replaceAll('\r\n', '\n'))}
    </ReactMarkdown>
  </div>
));
