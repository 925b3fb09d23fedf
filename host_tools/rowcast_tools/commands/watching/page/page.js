// Shows the server's state, and sends it what the user does. Users' text goes only to textContent.

const ENOUGH_PHOTOS = 30;
const CLASS_KEYS = "1234567890";
const $ = (id) => document.getElementById(id);

let classes = [];
let shown = null; // the frame on the page, unless it is stale
let lastSaved = 0; // that frame's number
let isFetching = false;
let wasThinned = false;
let pending = 0;
let queue = Promise.resolve();

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A screen reader would repeat text that is set again, so only a change is written.
function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

function show(id, text) {
  write($(id), text);
  $(id).hidden = !text;
}

// Rebuilding a list would take the focus from it, so that happens only when its items change.
function rebuild(list, keys, make) {
  const signature = JSON.stringify(keys);
  if (list.dataset.keys !== signature) list.replaceChildren(...keys.map(make));
  list.dataset.keys = signature;
}

function showStatus(state, text, problem) {
  $("status").dataset.state = state;
  write($("status"), text);
  show("problem", problem);
  $("view").classList.toggle("stale", state !== "live");
  if (state !== "live") write($("rate"), "");
  if (state === "lost") shown = null;
}

function showFrame(live) {
  const rate = live.frames_per_second;
  const facts = [live.camera];
  if (live.step > 1) facts.push(`1 pixel in ${live.step ** 2} is shown, to suit the link; photos have all`);
  if (live.bundle) {
    const place = live.network_ms === null ? "in the emulator" : `${live.network_ms.toFixed(0)} ms on the board`;
    if (live.drawing.seen) facts.push(`${live.bundle}, ${place}`);
  }
  $("frame").src = live.drawing.frame;
  $("frame").hidden = false;
  $("frame").dataset.number = live.number;
  shown = live;
  write($("rate"), rate ? `${rate.toFixed(rate < 1 ? 2 : 1)} frames/s` : "");
  write($("facts"), facts.join(" · "));
  show("note", live.note);
}

function showAnswers({ drawing, step }) {
  const [best] = drawing.answers;
  const objects = drawing.found === 1 ? "1 object" : `${drawing.found || "No"} objects`;
  const verdicts = { classes: best && `${best.label} ${best.score.toFixed(2)}`, objects };
  show("verdict", verdicts[drawing.kind] ?? "");
  $("model").hidden = !drawing.seen;
  if (!drawing.seen) return;
  $("seen").src = drawing.seen;
  write($("seen-caption"), `${step > 1 ? "Roughly what" : "What"} the model saw, ${drawing.seen_size}`);
  show("remark", drawing.remark || (best ? "" : "Nothing was found."));
  $("answers").replaceChildren(
    ...drawing.answers.map(({ label, score, share }) => {
      const bar = element("span", "bar");
      bar.style.width = `${100 * share}%`;
      const name = Object.assign(element("bdi", "", label), { title: label });
      return element("li", "", name, element("span", "score", score.toFixed(2)), bar);
    }),
  );
}

function showSettings(live, wholeFrames) {
  rebuild($("choices"), live.orders, (order) => {
    const input = Object.assign(element("input", ""), { type: "radio", name: "order", value: order });
    input.addEventListener("change", () => act("order", { order }));
    return element("label", "", input, order);
  });
  if (!pending) {
    for (const input of $("choices").querySelectorAll("input")) input.checked = input.value === live.order;
    $("whole").checked = wholeFrames;
  }
  wasThinned ||= live.step > 1 || wholeFrames;
  write($("deploy-flag"), live.deploy_with ? `--camera ${live.deploy_with}` : "");
  $("deploy").hidden = !live.deploy_with;
  $("orders").hidden = live.orders.length < 2;
  $("detail").hidden = !wasThinned;
  $("settings").hidden = $("orders").hidden && !wasThinned;
}

function classButton(name, index) {
  const key = CLASS_KEYS[index] ?? "";
  const button = element("button", "", element("kbd", "", key), element("bdi", "name", name), element("span", "count"));
  if (key) button.setAttribute("aria-keyshortcuts", key);
  button.addEventListener("click", () => save(index));
  // Enter repeats while it is held, and must not pile up saves.
  button.addEventListener("keydown", (event) => event.repeat && !canRepeat() && event.preventDefault());
  return element("li", "", button);
}

function showPhotos(state) {
  classes = state.classes;
  rebuild($("classes"), classes.map(({ name }) => name), classButton);
  $("classes").querySelectorAll("button").forEach((button, index) => {
    const { name, count } = classes[index];
    const photos = count === 1 ? "1 photo" : `${count} photos`;
    write(button.lastChild, photos);
    button.lastChild.classList.toggle("enough", count >= ENOUGH_PHOTOS);
    button.setAttribute("aria-label", `Save as ${name}, which has ${photos}`);
  });
  const how = classes.length ? "Press a class or its key to save a photo" : "Add two classes or more. Photos go";
  write($("advice"), `${how} in “${state.folder}”. Take about ${ENOUGH_PHOTOS} of each, from many angles.`);
  $("take-back").setAttribute("aria-disabled", !state.can_take_back);
}

function render(state) {
  if (state.live) {
    showFrame(state.live);
    showAnswers(state.live);
    showSettings(state.live, state.whole_frames);
  }
  showPhotos(state);
  if (!state.is_connected) showStatus("lost", "Reconnecting", state.problem);
  else if (state.problem) showStatus("waiting", "Waiting for a good frame", state.problem);
  else showStatus("live", "Live", "");
}

function report(text, failed = false) {
  write($("outcome"), text);
  $("outcome").classList.toggle("failed", failed);
}

// Actions go one at a time, so that an undo cannot overtake the save before it.
function act(path, body, done = () => {}) {
  pending += 1;
  queue = queue.then(async () => {
    try {
      const headers = { "Content-Type": "application/json" };
      const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
      const reply = await response.json();
      if (response.ok) done(reply);
      else report(reply.error, true);
    } catch {
      report("That was not done, since rowcast watch has stopped.", true);
    }
    pending -= 1;
  });
  return queue;
}

const canRepeat = () => !pending && shown?.number !== lastSaved;

// A press never waits its turn for a frame, since by then the camera may show another class.
async function save(index) {
  if (!shown) return report("Nothing was saved, since there is no live frame.", true);
  if (isFetching) return report("That press was not saved, since the photo before is still on its way.", true);
  const button = $("classes").querySelectorAll("button")[index];
  const isWhole = shown.step === 1;
  isFetching = !isWhole;
  lastSaved = shown.number;
  button.setAttribute("aria-busy", true);
  report(isWhole ? "Saving…" : "Fetching every pixel…");
  await act("save", { name: classes[index].name, frame: isWhole ? shown.number : undefined }, ({ path }) => {
    report(`Saved ${path}`);
    $("view").classList.add("saved");
    setTimeout(() => $("view").classList.remove("saved"), 250);
  });
  if (!isWhole) isFetching = false;
  button.removeAttribute("aria-busy");
}

const takeBack = () => act("take-back", {}, ({ path }) => report(`Removed ${path}`));

$("take-back").addEventListener("click", takeBack);
$("whole").addEventListener("change", () => act("whole-frames", { wanted: $("whole").checked }));
$("new-class").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = $("name").value;
  act("class", { name: typed }, ({ name }) => {
    report(`Added ${name}.`);
    if ($("name").value !== typed) return;
    $("name").value = "";
    $("new-class").querySelector("button").focus(); // In the field, a class's key would be typed.
  });
});

document.addEventListener("keydown", (event) => {
  if (event.target === $("name") || event.ctrlKey || event.metaKey || event.altKey) return;
  // The key's place counts too, since a French keyboard has its digits behind Shift.
  const index = CLASS_KEYS.indexOf(/^Digit(\d)$/.exec(event.code)?.[1] ?? event.key);
  if (index >= 0 && index < classes.length) {
    if (!event.repeat || canRepeat()) save(index);
  } else if (event.key.toLowerCase() === "u" && !event.repeat) takeBack();
});

for (let version = 0; ; ) {
  let state;
  try {
    const response = await fetch(`state?after=${version}`);
    if (response.ok) state = await response.json();
  } catch {
    // The server has gone, which is reported below.
  }
  if (state) {
    version = state.version;
    render(state);
  } else {
    showStatus("lost", "Stopped", "rowcast watch has stopped. Run it again, and open its new address.");
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
