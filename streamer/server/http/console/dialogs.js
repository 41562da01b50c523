// A dialog is made for one subject when it opens, and thrown away when it closes.
import { holdOff, html, mount, put } from "./dom.js";

/** Returns the dialog's own scope, whose end closes it, and the finder of its elements. */
export function openDialog(parent, template, title) {
  const scope = parent.child();
  const close = html("button", { class: "quiet", click: () => scope.end() }, "Close");
  const head = html("header", {}, html("h2", {}, title), close);
  const dialog = html("dialog", { class: template, "aria-label": title, close: () => scope.end() }, head);
  const $ = mount(dialog, template);
  document.body.append(dialog);
  dialog.showModal();
  scope.onEnd(() => {
    dialog.close();
    dialog.remove();
  });
  return [scope, $];
}

/** Calls `act` if the user agrees. */
export function confirm(parent, { question, consequence, verb }, act) {
  const [scope, $] = openDialog(parent, "confirm-dialog", question);
  put($("confirm-consequence"), consequence);
  put($("confirm-yes"), verb);
  holdOff($("confirm-yes"));
  scope.on($("confirm-no"), "click", () => scope.end());
  scope.on($("confirm-yes"), "click", () => {
    scope.end();
    act();
  });
}
