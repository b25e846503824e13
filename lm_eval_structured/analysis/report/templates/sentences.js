// The interactive list of tagged sentences. `sentence_browser.py` builds its data.

const PAGE_SIZE = 15;
const { corpora, results } = JSON.parse(document.getElementById("sentence-data").textContent);
const section = document.getElementById("sentences");
const form = section.querySelector("form");
const statusLine = section.querySelector("[role=status]");
const sentenceList = section.querySelector("ul");
const showMoreButton = section.querySelector(".show-more");
const controls = form.elements;
let pendingSentences = [];

// Return one code per run and word: 0 for a correct tag, otherwise the index of the predicted label plus 1.
async function decompressErrorCodes(result) {
  const bytes = Uint8Array.from(atob(result.errorCodes), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const ArrayType = result.bytesPerCode === 1 ? Uint8Array : Uint16Array;
  return new ArrayType(await new Response(stream).arrayBuffer());
}

// Replace the options of `select`, and keep the selected value if `names` contains it.
function setOptions(select, names, leadingOptions = []) {
  const selectedValue = select.value;
  select.replaceChildren(...leadingOptions, ...names.map((name) => new Option(name, name)));
  if (names.includes(selectedValue)) select.value = selectedValue;
}

function createElement(tagName, className, ...children) {
  const element = Object.assign(document.createElement(tagName), { className });
  element.append(...children);
  return element;
}

function createWordElement({ word, gold, predicted, isMatch }) {
  const isIncorrect = gold !== predicted;
  const tags = isIncorrect
    ? [createElement("del", "", predicted), createElement("ins", "", gold)]
    : [createElement("span", "", predicted)];
  const element = createElement("span", "word", createElement("bdi", "", word), ...tags);
  if (isIncorrect) element.classList.add("incorrect");
  if (isMatch && (controls.gold.value || controls.predicted.value)) element.classList.add("match");
  return element;
}

function showNextPage() {
  for (const { index, words } of pendingSentences.splice(0, PAGE_SIZE)) {
    sentenceList.appendChild(createElement("li", "", ...words.map(createWordElement))).dataset.index = index;
  }
  showMoreButton.hidden = !pendingSentences.length;
}

function isFilterMatch(gold, predicted) {
  const isSelected = (select, tag) => !select.value || select.value === tag;
  const isHidden = controls.errors.checked && gold === predicted;
  return isSelected(controls.gold, gold) && isSelected(controls.predicted, predicted) && !isHidden;
}

async function updateSentenceList() {
  const result = results[controls.result.selectedIndex];
  const errorCodes = await (result.errorCodesPromise ??= decompressErrorCodes(result));
  if (result !== results[controls.result.selectedIndex]) return; // The selection changed during decompression.
  setOptions(controls.run, result.runs);
  for (const select of [controls.gold, controls.predicted]) setOptions(select, result.labels, [new Option("any", "")]);

  const corpus = corpora[result.corpus];
  const runOffset = controls.run.selectedIndex * corpus.gold.length;
  let wordIndex = 0;
  const sentences = corpus.sentences.map((words, sentenceIndex) => ({
    index: corpus.indices[sentenceIndex],
    words: words.map((word) => {
      const gold = corpus.gold[wordIndex];
      const predicted = result.labels[errorCodes[runOffset + wordIndex++] - 1] ?? gold;
      return { word, gold, predicted, isMatch: isFilterMatch(gold, predicted) };
    }),
  }));
  pendingSentences = sentences.filter(({ words }) => words.some((word) => word.isMatch));
  const numWords = pendingSentences.flatMap(({ words }) => words.filter((word) => word.isMatch)).length;
  statusLine.textContent = `Matching words: ${numWords}. Sentences: ${pendingSentences.length} of ${sentences.length}.`;
  sentenceList.replaceChildren();
  showNextPage();
}

setOptions(controls.result, results.map((result) => result.title));
form.addEventListener("change", updateSentenceList);
showMoreButton.addEventListener("click", showNextPage);
updateSentenceList();
