// Starts `bayesc lsp` when the first .bayes file is opened.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("bayesc").get("path");
  client = new LanguageClient("bayesc", { command, args: ["lsp"] }, { documentSelector: [{ language: "bayes" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
