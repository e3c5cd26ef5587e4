// Changes the program, once the viewer has confirmed it.

import { Refusal, post } from "./api.js";
import { h, render } from "./dom.js";
import { actorName, plural, whyItRunsOn } from "./format.js";
import { refresh } from "./place.js";
import { tell, warn } from "./toast.js";

const dialog = document.querySelector("dialog");

function confirm({ question, consequence, verb, field, send }) {
  const onsubmit = async (event) => {
    event.preventDefault();
    dialog.close();
    try {
      await send(Object.fromEntries(new FormData(event.target)));
    } catch (error) {
      warn(error instanceof Refusal ? `That did not work: ${error.message}.` : "The program did not answer, so that may or may not have been done.");
    }
    refresh();
  };
  render(dialog, null);
  render(dialog, h("form", { onsubmit },
    h("h2", { id: "question" }, question),
    h("p.muted", {}, consequence),
    field,
    h("div.bar", {},
      h("button.push", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Leave it"),
      h("button.danger.primary", { type: "submit" }, verb))));
  dialog.showModal();
}

const nameOf = (task) => `${task.name} #${task.id}`;

export function cancelTask(task, recursive) {
  // The cluster lists no ended task, so its count leaves out what runs on below one.
  const has = task.runs_on ? "The cluster lists" : "It has";
  const reach = recursive
    ? `${has} ${task.descendants ? plural(task.descendants, "task") : "no task"} below it. Shielded work runs on.`
    : "Whatever it has started runs on.";
  confirm({
    question: recursive ? `Cancel ${nameOf(task)} and its subtree?` : `Cancel ${nameOf(task)} alone?`,
    consequence: task.protection && task.protection !== "remote" ? `${whyItRunsOn(task.protection, task)} ${reach}` : reach,
    verb: recursive ? "Cancel subtree" : "Cancel task",
    field: h("label", {}, "Reason, if you want to give one", h("input", { name: "reason", maxlength: 200 })),
    send: ({ reason }) => cancel(task, { recursive, reason }),
  });
}

export function forceTask(task) {
  confirm({
    question: `End ${nameOf(task)} by force?`,
    consequence: "It is dropped even inside a shield, and its cleanups are skipped. If it has a thread, that is abandoned and runs on.",
    verb: "Force it",
    send: () => cancel(task, { recursive: false, force: true }),
  });
}

/** Tells what came of the cancel, and not what was asked for. */
async function cancel(task, how) {
  const name = nameOf(task);
  warn(`Cancelling ${name}…`);
  const route = `${task.runs_on ? "cluster/" : ""}tasks/${encodeURIComponent(task.id)}/cancel`;
  const { state, reason, protection, unknown, complete } = await post(route, { ...how, wait: true });
  if (unknown) warn(`${name} is no longer awaited, but may still be running. ${whyItRunsOn("remote")}`);
  else if (!["finished", "failed", "cancelled"].includes(state)) warn(`${name} runs on. ${whyItRunsOn(protection, task)}`);
  else if (!complete) warn(`${name} has ended, but some of its subtree runs on. Choose one of those tasks to see why.`);
  else if (task.wait === "nothing") tell(`All that was below ${name} has ended.`);
  else if (state === "finished") tell(`${name} finished: the cancel did not stop it.`);
  else if (state === "failed") warn(`It has ended, but not by the cancel: ${reason}.`);
  else if (task.protection === "blocking" && how.force) warn(`Abandoned ${name}. Its thread runs on until it returns.`);
  else tell(`Cancelled ${name}.`);
}

export function stopActor(actor) {
  confirm({
    question: `Stop ${actorName(actor)} #${actor.id}?`,
    consequence: "It refuses new calls, finishes those that it has accepted, and runs its stop hook.",
    verb: "Stop actor",
    send: () => post(`actors/${actor.id}/stop`).then(() => tell(`Told ${actorName(actor)} to stop.`)),
  });
}

export function killActor(actor) {
  confirm({
    question: `Kill ${actorName(actor)} #${actor.id}?`,
    consequence: "All its calls fail now. No hook runs, and it is not restarted.",
    verb: "Kill actor",
    send: () => post(`actors/${actor.id}/kill`).then(() => tell(`Killed ${actorName(actor)}.`)),
  });
}
