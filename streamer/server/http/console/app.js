// The frame: signing in, the banner, and moving between the views.
import * as audit from "./audit.js";
import * as calls from "./calls.js";
import { connection, failure, keepHeartbeat, token } from "./connection.js";
import { html, mount, onSubmit, put } from "./dom.js";
import * as groups from "./groups.js";
import * as household from "./household.js";
import * as optOuts from "./opt-outs.js";
import { complain } from "./problems.js";
import * as api from "./reference.js";
import { Scope } from "./scope.js";
import * as speakers from "./speakers.js";
import * as tryIt from "./try.js";

// A view is a module with `title` and `enter(scope, $)`, and the template "NAME-view". It is built anew on each visit.
const VIEWS = new Map(Object.entries({ try: tryIt, calls, speakers, groups, "opt-outs": optOuts, household, audit, api }));
const [main, nav, banner, signOutButton] = ["main", "nav", "#banner", "#sign-out"].map((each) => document.querySelector(each));
let scope;

function show(refusal) {
  let [name] = location.hash.slice(1).split("?");
  if (location.hash.startsWith("#token=")) {
    token.set(location.hash.slice("#token=".length));
    history.replaceState(null, "", location.pathname);
  }
  if (!VIEWS.has(name)) name = location.pathname.endsWith("/docs") ? "api" : "try";
  const signedIn = token.get() !== null;
  scope?.end();
  scope = new Scope();
  main.replaceChildren();
  nav.hidden = signOutButton.hidden = !signedIn;
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  document.title = `${signedIn ? VIEWS.get(name).title : "Sign in"} · streamer`;
  if (signedIn) VIEWS.get(name).enter(scope, mount(main, `${name}-view`));
  else askForToken(mount(main, "sign-in-view"), refusal);
}

function askForToken($, refusal) {
  complain($("sign-in-note"), refusal);
  $("token").focus();
  onSubmit($("sign-in"), () => {
    const given = $("token").value.trim();
    if (!/^[!-~]+$/.test(given)) return signOut(failure("bad_token"));
    token.set(given);
    show();
  });
}

function signOut(refusal) {
  token.clear();
  show(refusal);
}

function warning(health) {
  if (!health) return "The daemon does not answer. The console keeps trying.";
  if (health.draining) return "The daemon is stopping, and takes no new calls.";
  const away = Object.keys(health.checks ?? {}).filter((part) => !health.checks[part]);
  return away.length ? `The daemon cannot reach its ${away.join(" or its ")}.` : "";
}

put(nav, [...VIEWS].map(([name, { title }]) => html("a", { href: `#${name}` }, title)));
signOutButton.addEventListener("click", () => signOut());
connection.addEventListener("refused", ({ detail }) => signOut(detail));
connection.addEventListener("health", ({ detail }) => put(banner, warning(detail) || null));
addEventListener("hashchange", () => show());
show();
keepHeartbeat();
