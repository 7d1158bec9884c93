import PQueue from 'p-queue';

const queues = new Map<string, PQueue>();

/** Runs the tasks that share a key one at a time, in the order of the calls. */
export function runSerialized<T>(key: string, task: () => Promise<T>): Promise<T> {
  let queue = queues.get(key);
  if (!queue) {
    queue = new PQueue({ concurrency: 1 });
    queue.once('idle', () => queues.delete(key));
    queues.set(key, queue);
  }
  return queue.add(task);
}
