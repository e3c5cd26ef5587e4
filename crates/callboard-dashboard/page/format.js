// Turns numbers and states into words.

export const count = (number) => number.toLocaleString("en");
export const words = (state) => state.replaceAll("_", " ");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const actorName = (actor) => actor.name ?? (actor.pool ? `member of ${actorName(actor.pool)}` : actor.type_name);
export const ago = (seconds) => (seconds < 1 ? "just now" : `${duration(Math.floor(seconds))} ago`);

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const rate = (perSecond) => (perSecond == null ? "–" : compact.format(perSecond));

export function duration(seconds) {
  if (seconds == null) return "–";
  const short = (value) => Number(value.toFixed(value < 10 ? 1 : 0));
  const whole = (unit, within = Infinity) => Math.floor((seconds % within) / unit);
  if (seconds < 1e-3) return `${short(seconds * 1e6)} µs`;
  if (seconds < 1) return `${short(seconds * 1e3)} ms`;
  if (seconds < 60) return `${short(seconds)} s`;
  if (seconds < 3600) return `${whole(60)} min ${whole(1, 60)} s`;
  if (seconds < 86400) return `${whole(3600)} h ${whole(60, 3600)} min`;
  return `${whole(86400)} d ${whole(3600, 86400)} h`;
}

const WAITS = {
  tasks: "other tasks",
  slot: "a slot on its actor",
  actor: "its actor to start",
  node: "another node",
  worker: "a free thread",
  unknown: "its own work or I/O",
  nothing: "–",
};

export const wait = (task) => task.purpose ?? WAITS[task.wait] ?? words(task.wait);

/** Wherever a crash is shown, a heading has said that it is one. */
export const crashText = (crash) => crash.message.replace(/^crashed: /, "");

/** Why an ended task did not finish. */
export const cause = (task) => [task.error && words(task.error), task.reason].filter(Boolean).join(": ");

const PROTECTIONS = {
  shielded: "It is a shielded call, so a cancel lets it run to its end.",
  cooperative: "It is cooperative, so a cancel only asks it to stop.",
  section: "It is inside a shield, so a cancel waits for the end of that.",
  plain: "It is a plain method, so nothing can stop it before it returns.",
  blocking: "It is blocking, so a cancel only asks it to stop.",
};

/** Why a task outlasts a cancel, and what would end it. */
export function whyItRunsOn(protection, task) {
  if (protection === "remote") {
    return "Its node has not reported its end: the node may be frozen or cut off, or the task shielded there. " +
      "It ends when it returns, when its actor is killed, or when the cluster gives that node up.";
  }
  const why = PROTECTIONS[protection] ?? "Its cleanups are running, or it has not come to an await since the cancel.";
  const remedy = task.actor ? "Killing its actor" : "A forced cancel";
  return `${why} ${remedy} would ${protection === "plain" || protection === "blocking" ? "free its callers, but not its thread" : "end it"}.`;
}
