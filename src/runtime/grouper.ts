export interface GrouperOptions<Item, Result> {
  /** Does the work of one group, and returns a result for each item, in order. */
  run: (items: Item[]) => Promise<Result[]>;
  /** Whether an error may be the fault of one item. Then each is tried alone; otherwise all that wait fail too. */
  blamesItem: (error: unknown) => boolean;
  /** About how many bytes the item adds to the write. */
  weigh?: (item: Item) => number;
}

interface Entry<Item, Result> {
  item: Item;
  resolve: (result: Result) => void;
  reject: (error: unknown) => void;
}

const MAX_ITEMS = 1000;
const MAX_BYTES = 6 * 1024 * 1024;

/** Lets calls share a round trip: those that arrive while one is in flight go in the next. A lone call goes at once. */
export class Grouper<Item, Result> {
  private waiting: Entry<Item, Result>[] = [];
  private running: Promise<void> | undefined;
  private inFlight = 0;

  constructor(private readonly options: GrouperOptions<Item, Result>) {}

  /** How many items are waiting or in flight. */
  get load(): number {
    return this.waiting.length + this.inFlight;
  }

  submit(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ item, resolve, reject });
      // Starting a microtask later lets the items of one batch call arrive together.
      this.running ??= Promise.resolve().then(() => this.runAll());
    });
  }

  /** Resolves when nothing is waiting or in flight. */
  async idle(): Promise<void> {
    while (this.running) await this.running;
  }

  private async runAll(): Promise<void> {
    let suspects = 0;
    while (this.waiting.length > 0) {
      const group = suspects-- > 0 ? this.waiting.splice(0, 1) : this.takeGroup();
      this.inFlight = group.length;
      try {
        const results = await this.options.run(group.map(({ item }) => item));
        for (const [index, result] of results.entries()) group[index]?.resolve(result);
      } catch (error) {
        if (!this.options.blamesItem(error)) {
          // Those behind would wait out the same outage one group at a time, and an answer must come in bounded time.
          for (const entry of [...group, ...this.waiting.splice(0)]) entry.reject(error);
        } else if (group.length === 1) {
          group[0]?.reject(error);
        } else {
          this.waiting.unshift(...group);
          suspects = group.length;
        }
      }
    }
    this.inFlight = 0;
    this.running = undefined;
  }

  private takeGroup(): Entry<Item, Result>[] {
    let bytes = 0;
    const over = this.waiting.findIndex(({ item }, index) => {
      bytes += this.options.weigh?.(item) ?? 0;
      return index === MAX_ITEMS || (index > 0 && bytes > MAX_BYTES);
    });
    return this.waiting.splice(0, over < 0 ? this.waiting.length : over);
  }
}
