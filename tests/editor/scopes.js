// Reads a JSON list of texts, and prints the tokens that VS Code's own TextMate engine makes of each.
const fs = require("fs");
const path = require("path");

const extension = path.join(__dirname, "../../editors/vscode");
const load = require("module").createRequire(path.join(extension, "package.json"));
const [textmate, oniguruma] = [load("vscode-textmate"), load("vscode-oniguruma")];
const [{ scopeName, path: file }] = load("./package.json").contributes.grammars;

const registry = new textmate.Registry({
  onigLib: oniguruma.loadWASM(fs.readFileSync(load.resolve("vscode-oniguruma/release/onig.wasm"))).then(() => oniguruma),
  loadGrammar: async () => load(file),
});

registry.loadGrammar(scopeName).then((grammar) => {
  const tokensOf = (line) =>
    grammar.tokenizeLine(line, null).tokens.map((one) => [one.scopes.at(-1), line.slice(one.startIndex, one.endIndex)]);
  const texts = JSON.parse(fs.readFileSync(0, "utf8"));
  console.log(JSON.stringify(texts.map((text) => text.split("\n").flatMap(tokensOf))));
});
