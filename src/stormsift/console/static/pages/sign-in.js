// Shown in place of any page until the token has been given.
import { post } from "../js/api.js";
import { h } from "../js/dom.js";
import { t } from "../js/language.js";
import { card, field, form } from "../js/widgets.js";

export function signIn(done) {
  const content = [
    h("p.muted", null, t("This console shows personal data. Enter the token that its operator gave you.")),
    field(t("Token"), { name: "token", type: "password", required: true, autofocus: true, autocomplete: "current-password" }),
  ];
  const submit = h("button.primary", null, t("Sign in"));
  return h("div.sign-in", null, card(t("Sign in"), null, form(content, submit, (fields) => post("session", fields).then(done))));
}
