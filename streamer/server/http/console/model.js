// The model in use, and how to get the better one.
import { html, prose, put, say } from "./dom.js";
import { complain } from "./problems.js";

export function showModel(scope, $) {
  scope.watch(() => ["model"], (model, problem) => {
    const note = $("model-note");
    if (problem) return complain(note, problem);
    put($("model-name"), "This daemon uses ", html("code", {}, model.name), ".");
    if (model.store_model) {
      const advice = ". Restart the daemon, with no model or embedder in its settings.";
      say(note, ["The store's model is ", html("code", {}, model.store_model), advice], "warn");
    } else if (model.upgrade) {
      const how = `Run \`${model.upgrade}\` on the daemon's machine, and restart the daemon.`;
      say(note, prose(`CAM++ makes far fewer errors, and is a 28 MB download. ${how} No one enrolls again.`), "plain");
    } else say(note, "");
  });
}
