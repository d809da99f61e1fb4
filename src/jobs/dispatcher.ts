import { setImmediate as nextTurn } from 'node:timers/promises';
import { runCrashedJobs } from './crashed-jobs.js';
import type { Runner } from './runner.js';

/** Runs as many claim loops as the queue keeps busy, up to a limit. Each ends when it finds no job. */
export class Dispatcher {
  private readonly loops = new Set<Promise<void>>();
  private recovery: Promise<void> | undefined;
  /** Counts calls of `wake`, so that a loop can tell that a job may have arrived during its last, empty claim. */
  private wakeCount = 0;

  constructor(
    private readonly runner: Runner,
    private readonly concurrency: number,
    private readonly onError: (error: unknown) => void,
  ) {}

  get isBusy(): boolean {
    return this.loops.size > 0 || this.recovery !== undefined;
  }

  /** Asks the store for work and starts on it. Gives whether there was any. */
  async poll(): Promise<boolean> {
    const { due, crashedJobId } = await this.runner.poll();
    if (crashedJobId) this.recovery ??= this.recover();
    if (due) this.wake();
    return due || crashedJobId !== undefined;
  }

  wake(): void {
    this.wakeCount++;
    this.addLoop();
  }

  async idle(): Promise<void> {
    while (this.isBusy) await Promise.all([...this.loops, this.recovery]);
  }

  private async recover(): Promise<void> {
    await runCrashedJobs(this.runner).catch(this.onError);
    this.recovery = undefined;
    // For the jobs that were in line behind them.
    this.wake();
  }

  private addLoop(): void {
    if (this.loops.size >= this.concurrency || this.runner.shutdown.hasBegun) return;
    const loop: Promise<void> = this.loop()
      .catch(this.onError)
      .finally(() => this.loops.delete(loop));
    this.loops.add(loop);
  }

  private async loop(): Promise<void> {
    const { runner } = this;
    const hooks = { onClaim: () => this.addLoop(), onRoom: () => this.wake() };
    // Each round starts on a new turn of the event loop, which a store that never waits would otherwise starve.
    for (await nextTurn(); !runner.shutdown.hasBegun; await nextTurn()) {
      const { wakeCount } = this;
      const outcome = await runner.isolate(false, () => runner.run({ isAlone: false }, hooks));
      if (!outcome && wakeCount === this.wakeCount) return;
    }
  }
}
