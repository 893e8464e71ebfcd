// An OpenID Connect provider on loopback, which prints its issuer and runs until its input ends.
//
//   node provider.mjs FOLDER_WITH_NODE_MODULES CLIENT_SECRET
//
// It has no accounts of its own. Its form takes one as JSON, {"sub": …, "id_token": {…}, "userinfo": {…}}, with the
// claims for each of the two places. With {"error": …} it refuses.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const [packages, secret] = process.argv.slice(2);
const library = createRequire(join(packages, "package.json")).resolve("oidc-provider");
const { default: Provider } = await import(pathToFileURL(library).href);

const FORM = `<!doctype html><title>Provider</title>
<form method="post"><label>Account <input name="account"></label><button>Continue</button></form>`;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const accounts = new Map();

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "stokehold",
      client_secret: secret,
      // Such a client may be on any port of loopback.
      application_type: "native",
      redirect_uris: ["http://127.0.0.1/signed-on", "http://127.0.0.1/tools/stoke/signed-on"],
    },
  ],
  claims: { email: ["email", "email_verified"], profile: ["groups", "preferred_username"], roles: ["realm"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({ accountId: sub, claims: (place) => ({ sub, ...accounts.get(sub)[place] }) }),
  pkce: { required: () => true },
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  ttl: { AccessToken: 600, AuthorizationCode: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
  // The library's own pages fetch fonts.
  features: { devInteractions: { enabled: false }, rpInitiatedLogout: { enabled: false } },
  renderError: (context, error) => {
    context.body = error;
  },
});

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    return response.setHeader("Content-Type", "text/html").end(FORM);
  }
  const account = JSON.parse(new URLSearchParams(await text(request)).get("account"));
  if (account.error) {
    return provider.interactionFinished(request, response, account);
  }
  accounts.set(account.sub, account);
  const grant = new provider.Grant({ accountId: account.sub, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: account.sub }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
server.on("request", (request, response) => {
  // It remembers nobody, so that one browser can be several people in turn.
  request.headers.cookie = (request.headers.cookie ?? "").replaceAll(/\b_session[^;]*;? ?/g, "");
  if (request.url.startsWith("/interaction/")) {
    interact(request, response).catch((error) => response.writeHead(500).end(String(error)));
  } else {
    serve(request, response);
  }
});

console.log(issuer);
process.stdin.on("end", () => process.exit()).resume();
