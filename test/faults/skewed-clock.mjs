// Preloaded into a server. Its wall clock starts FAULT_CLOCK_MS off, and each SIGUSR2 throws it 5 minutes to the other
// side of the truth.
let offset = Number(process.env.FAULT_CLOCK_MS);
const TrueDate = Date;
const now = () => TrueDate.now() + offset;

globalThis.Date = new Proxy(TrueDate, {
  construct: (target, args, derived) => Reflect.construct(target, args.length > 0 ? args : [now()], derived),
  get: (target, name) => (name === "now" ? now : target[name]),
});

const tell = () => console.error(`clock is off by ${Date.now() - TrueDate.now()}`);
tell();
process.on("SIGUSR2", () => {
  offset = offset > 0 ? -300_000 : 300_000;
  tell();
});
