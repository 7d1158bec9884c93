import { Session } from 'node:inspector';
import { PerformanceObserver } from 'node:perf_hooks';
import { platform } from './platform.ts';

/** The process counts as idle after this long without a garbage collection. */
const IDLE_DELAY_MS = 5000;
/** Smaller growth is not worth the pause of a full collection. */
const MIN_GROWTH_BYTES = 8 * 1024 * 1024;

/**
 * V8 collects only when it needs space, and glibc retains freed memory. Without this, a process that becomes idle after
 * an output burst would keep that memory for days.
 */
export function releaseMemoryWhenIdle(): void {
  let baselineBytes = 0;
  let timer: NodeJS.Timeout | undefined;
  const releaseMemory = (): void => {
    if (process.memoryUsage.rss() - baselineBytes < MIN_GROWTH_BYTES) return;
    // An in-process inspector session opens no port. Unlike `gc()`, this collection also shrinks the heap.
    const session = new Session();
    session.connect();
    session.post('HeapProfiler.collectGarbage', () => {
      setImmediate(() => session.disconnect());
      platform.trimHeap();
      baselineBytes = process.memoryUsage.rss();
    });
  };
  new PerformanceObserver(() => {
    timer = timer?.refresh() ?? setTimeout(releaseMemory, IDLE_DELAY_MS).unref();
  }).observe({ type: 'gc' });
}
