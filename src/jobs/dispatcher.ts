import { setImmediate as nextTurn } from 'node:timers/promises';
import { isolation } from './isolation.js';
import type { Outcome, Runner } from './runner.js';

export interface DispatchHooks {
  onOutcome?(outcome: Outcome, jobCount: number): void;
  onError(error: unknown): void;
}

/** Runs as many claim loops as the queue keeps busy, up to a limit. Each ends when it finds no job. */
export class Dispatcher {
  private readonly loops = new Set<Promise<void>>();
  /** Counts calls of `wake`, so that a loop can tell that a job may have arrived during its last, empty claim. */
  private wakeCount = 0;
  private hasSuspect = false;

  constructor(
    private readonly runner: Runner,
    private readonly concurrency: number,
    private readonly hooks: DispatchHooks,
  ) {}

  get isBusy(): boolean {
    return this.loops.size > 0;
  }

  /** Asks the store for work and starts on it. Gives whether there was any. */
  async poll(): Promise<boolean> {
    try {
      const { due, suspectDue } = await this.runner.poll();
      this.setSuspect(suspectDue && !this.runner.isStopping);
      if (due || suspectDue) this.wake();
      return due || suspectDue;
    } catch (error) {
      this.setSuspect(false);
      throw error;
    }
  }

  wake(): void {
    this.wakeCount++;
    this.addLoop();
  }

  /** Takes no more work. */
  stop(): void {
    this.runner.isStopping = true;
    this.setSuspect(false);
  }

  async idle(): Promise<void> {
    while (this.isBusy) await Promise.all(this.loops);
  }

  private setSuspect(hasSuspect: boolean): void {
    this.hasSuspect = hasSuspect;
    isolation.want(this, hasSuspect);
  }

  private addLoop(): void {
    if (this.loops.size >= this.concurrency || this.runner.isStopping) return;
    const loop: Promise<void> = this.loop()
      .catch(this.hooks.onError)
      .finally(() => this.loops.delete(loop));
    this.loops.add(loop);
  }

  private async loop(): Promise<void> {
    // Each round starts on a new turn of the event loop, which a store that never waits would otherwise starve.
    for (await nextTurn(); !this.runner.isStopping; await nextTurn()) {
      const alone = this.hasSuspect;
      if (!isolation.tryEnter(alone)) {
        await isolation.changed(100);
        continue;
      }
      try {
        const { wakeCount } = this;
        const claim = await this.runner.claim(alone);
        if (claim) {
          this.addLoop();
          const outcome = await this.runner.run(claim);
          this.hooks.onOutcome?.(outcome, claim.jobs.length);
        } else if (alone) this.setSuspect(false);
        else if (wakeCount === this.wakeCount) return;
      } catch (error) {
        this.setSuspect(false);
        throw error;
      } finally {
        isolation.leave();
      }
    }
  }
}
