// The API's reference, drawn from its OpenAPI document.
import { html, prose, put } from "./dom.js";
import { complain } from "./problems.js";

export const title = "API";
const TOKENS = ["No token is needed.", "Needs the main token.", "Takes the main or the gateway token."];
const HOME = new URL(".", location.href).href.slice(0, -1);

export function enter(scope, $) {
  scope.watch(() => ["openapi.json"], (api, problem) => {
    complain($("api-problem"), problem);
    if (!api || $("api-download").href) return;
    put($("api-sections"), sections(api));
    const file = URL.createObjectURL(new Blob([JSON.stringify(api, null, 2)], { type: "application/json" }));
    $("api-download").href = file;
    scope.onEnd(() => URL.revokeObjectURL(file));
  });
}

const nameOf = (schema) => schema.$ref.split("/").at(-1);

function typeOf(schema) {
  if (schema.$ref) return nameOf(schema);
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.prefixItems) return `[${schema.prefixItems.map(typeOf).join(", ")}]`;
  return schema.items ? `list of ${typeOf(schema.items)}` : schema.type;
}

function fields(list) {
  const entry = ({ name, schema, description }) => {
    const usual = ["string", "number", "boolean"].includes(typeof schema.default) ? `, by default ${JSON.stringify(schema.default)}` : "";
    const kind = html("span", { class: "muted" }, typeOf(schema), usual);
    return [html("dt", {}, html("code", {}, name)), html("dd", {}, description && html("div", {}, prose(description)), kind)];
  };
  return html("dl", { class: "fields" }, list.flatMap(entry));
}

function shape(schemas, schema) {
  const { description, properties = {} } = schema.$ref ? schemas[nameOf(schema)] : schema;
  const list = Object.entries(properties).map(([name, own]) => ({ name, schema: own, description: own.description }));
  return html("div", {}, description && html("p", {}, prose(description)), fields(list));
}

function entry(method, name, summary, ...content) {
  const label = method && html("span", { class: "method" }, method.toUpperCase());
  const head = html("summary", {}, label, html("code", {}, name), html("span", { class: "muted" }, summary));
  return html("details", {}, head, ...content);
}

function operation(schemas, route, method, about) {
  const { summary, description, security, parameters, requestBody, responses } = about;
  const [status, answer] = Object.entries(responses)[0];
  const json = (holder) => holder?.content?.["application/json"] && shape(schemas, holder.content["application/json"].schema);
  const query = parameters.filter((parameter) => parameter.in === "query");
  return entry(
    method,
    route,
    summary,
    html("p", {}, prose(`${description} ${TOKENS[security.length]}`)),
    about["x-codeSamples"].map(({ source }) => html("pre", {}, html("code", {}, source.replace("$STREAMER_URL", HOME)))),
    query.length > 0 && [html("h3", {}, "Query"), fields(query)],
    requestBody && [html("h3", {}, "Body"), json(requestBody) ?? html("p", {}, prose(requestBody.description))],
    [html("h3", {}, `Answer: ${status}`), json(answer)],
  );
}

function errorCodes(api) {
  const meaning = (status) => (code) => [
    html("dt", {}, html("span", { class: "status" }, status), html("code", {}, code)),
    html("dd", {}, prose(api["x-error-meanings"][code])),
  ];
  return html("dl", { class: "fields" }, Object.entries(api["x-error-codes"]).map(([status, codes]) => codes.map(meaning(status))));
}

function sections(api) {
  const [{ schemas }, parts] = [api.components, {}];
  for (const [route, methods] of Object.entries(api.paths)) {
    for (const [method, about] of Object.entries(methods)) (parts[about.tags[0]] ??= []).push(operation(schemas, route, method, about));
  }
  parts.WebSockets = Object.entries(api["x-websockets"]).map(([route, { summary, description }]) =>
    entry("ws", route, summary, html("p", {}, prose(description))),
  );
  parts["Error codes"] = errorCodes(api);
  parts.Objects = Object.keys(schemas).sort().map((name) => entry(null, name, null, shape(schemas, schemas[name])));
  return Object.entries(parts).map(([heading, entries]) => [html("h2", {}, heading), html("div", { class: "card flush" }, entries)]);
}
