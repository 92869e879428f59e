// What is known of one run. After the first reading, only what is new is fetched.

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(item[key])) groups.set(item[key], []);
    groups.get(item[key]).push(item);
  }
  return groups;
}

export class RunState {
  run = null;
  phases = new Map();
  steps = new Map();
  loadingSteps = true;
  #children = new Map();
  #stepsByPhase = new Map();
  #after = 0;
  #epoch = null;

  constructor(source) {
    this.source = source;
  }

  childrenOf = (path) => this.#children.get(path) ?? [];
  stepsOf = (path) => this.#stepsByPhase.get(path) ?? [];

  // Calls `changed` when the phases are in, and again with the steps, which take longer in a large run.
  async refresh(changed) {
    const { phases, ...run } = await this.source.run(this.run?.seq);
    const same = ["seq", "status", "seconds"].every((field) => this.run?.[field] === run[field]);
    if (same && !this.loadingSteps) return;
    if (!run.partial) this.phases.clear();
    for (const phase of phases) this.phases.set(phase.path, phase);
    this.#children = grouped(
      [...this.phases.values()].sort((a, b) => a.order - b.order),
      "parent",
    );
    const first = !this.run;
    this.run = run;
    this.loadingSteps = true;
    if (first) changed();
    await this.#readSteps();
    this.loadingSteps = false;
    changed();
  }

  async #readSteps() {
    for (let more = true; more;) {
      const page = await this.source.steps(this.#after);
      const outdated = this.#after > 0 && page.epoch !== this.#epoch;
      this.#epoch = page.epoch;
      if (outdated) [this.steps, this.#after] = [new Map(), 0];
      for (const step of outdated ? [] : page.steps) {
        this.steps.set(step.key, step);
        this.#after = Math.max(this.#after, step.seq);
      }
      more = outdated || page.next !== null;
    }
    this.#stepsByPhase = grouped(this.steps.values(), "phase");
  }
}
