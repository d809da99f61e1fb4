import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { runCrashedJobs } from './crashed-jobs.js';
import type { Runner } from './runner.js';

/**
 * Runs loops that claim and run jobs, at most `concurrency` of them. Each claim that finds a job starts another loop, and a
 * loop ends when it finds none. So an idle queue has no loop, and a backlog soon has all of them.
 *
 * A load may run for hours, so its loop makes room for another, and ends with the load. The runner limits their number.
 */
export class Dispatcher {
  private readonly loops = new Set<Promise<void>>();
  /** This many of the loops have made room for another. */
  private loadCount = 0;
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

  /** Asks the store for work and starts on it. Returns whether there was any. */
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
    // The jobs that were in line behind the crashed ones may start now.
    this.wake();
  }

  private addLoop(): void {
    if (this.loops.size - this.loadCount >= this.concurrency || this.runner.shutdown.hasBegun) return;
    const state = { hasMadeRoom: false };
    const loop: Promise<void> = this.loop(state)
      .catch(this.onError)
      .finally(() => {
        this.loops.delete(loop);
        if (!state.hasMadeRoom) return;
        this.loadCount--;
        this.wake();
      });
    this.loops.add(loop);
  }

  private async loop(state: { hasMadeRoom: boolean }): Promise<void> {
    const { runner } = this;
    const [onClaim, onRoom] = [() => this.addLoop(), () => this.wake()];
    const run = (leave: () => void): Promise<unknown> => {
      const onLoad = (): void => {
        leave();
        state.hasMadeRoom = true;
        this.loadCount++;
        this.addLoop();
      };
      return runner.run({ isAlone: false }, { onClaim, onRoom, onLoad });
    };
    // Yield before each claim, since a store that never waits for I/O would otherwise starve the event loop.
    for (await yieldToEventLoop(); !runner.shutdown.hasBegun; await yieldToEventLoop()) {
      const { wakeCount } = this;
      const outcome = await runner.withLock({ isAlone: false }, run);
      if (state.hasMadeRoom || (!outcome && wakeCount === this.wakeCount)) return;
    }
  }
}
