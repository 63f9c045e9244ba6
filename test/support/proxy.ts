import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export type Direction = "toServer" | "toClient" | "both";
type Way = Exclude<Direction, "both">;

/** A TCP proxy on loopback whose faults a test turns on and off. */
export interface TcpProxy {
  /** The target's URL, with the proxy's port. */
  url: string;
  port: number;
  /** How many connections it has accepted so far. */
  accepted(): number;
  /** How many bytes it has thrown away so far. */
  dropped(): number;
  /** Throws traffic away, on present and later connections, which stay open. */
  drop(direction?: Direction): void;
  /** Holds traffic back, in order, on present and later connections. */
  delay(ms: number, direction?: Direction): void;
  /** The present connections stay open and never carry anything again. Later ones work. */
  blackhole(direction?: Direction): void;
  /** Closes the present connections. */
  cut(): void;
  /** Closes the present connections, and each later one as it arrives. */
  refuse(): void;
  /** Ends `drop`, `delay` and `refuse`. A connection that lost bytes cannot go on, so it is closed. */
  heal(): void;
  close(): Promise<void>;
}

interface Pair {
  sockets: Socket[];
  /** The ways in which it carries nothing any more. */
  dead: Set<Way>;
  blackholed: boolean;
}

const waysOf = (direction: Direction = "both"): Way[] =>
  direction === "both" ? ["toServer", "toClient"] : [direction];

/** `target` is a URL with a port, of any scheme. */
export async function startProxy(target: string): Promise<TcpProxy> {
  const url = new URL(target);
  const upstream = { host: url.hostname, port: Number(url.port), noDelay: true, allowHalfOpen: true };
  const pairs = new Set<Pair>();
  const dropping = new Set<Way>();
  const delays = { toServer: 0, toClient: 0 };
  let refusing = false;
  let accepted = 0;
  let dropped = 0;

  function destroy(pair: Pair) {
    pairs.delete(pair);
    for (const socket of pair.sockets) socket.destroy();
  }

  function forward(pair: Pair, way: Way, from: Socket, to: Socket) {
    let queue = Promise.resolve();
    const later = (act: () => void) => {
      const ms = delays[way];
      const due = ms > 0 && new Promise((resolve) => setTimeout(resolve, ms).unref());
      queue = queue.then(() => due).then(act);
    };
    const isDead = () => {
      if (dropping.has(way)) pair.dead.add(way);
      return pair.dead.has(way);
    };
    from.on("data", (data) => {
      if (isDead()) dropped += data.length;
      else later(() => to.writable && !to.write(data) && from.pause());
    });
    to.on("drain", () => from.resume());
    from.on("error", () => {});
    from.on("end", () => isDead() || later(() => to.end()));
    from.on("close", () => {
      if (!isDead()) later(() => to.destroySoon());
      if (to.destroyed) pairs.delete(pair);
    });
  }

  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    accepted++;
    if (refusing) return void client.destroy();
    const onward = connect(upstream);
    const pair: Pair = { sockets: [client, onward], dead: new Set(), blackholed: false };
    pairs.add(pair);
    forward(pair, "toServer", client, onward);
    forward(pair, "toClient", onward, client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const cut = () => pairs.forEach(destroy);

  return {
    url: target.replace(url.host, `127.0.0.1:${port}`),
    port,
    accepted: () => accepted,
    dropped: () => dropped,
    drop(direction) {
      for (const way of waysOf(direction)) dropping.add(way);
    },
    delay(ms, direction) {
      for (const way of waysOf(direction)) delays[way] = ms;
    },
    blackhole(direction) {
      for (const pair of pairs) {
        pair.blackholed = true;
        for (const way of waysOf(direction)) pair.dead.add(way);
      }
    },
    cut,
    refuse() {
      refusing = true;
      cut();
    },
    heal() {
      refusing = false;
      dropping.clear();
      delays.toServer = delays.toClient = 0;
      for (const pair of pairs) if (pair.dead.size > 0 && !pair.blackholed) destroy(pair);
    },
    async close() {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
