// Every page works without this file. It adds copying and live progress.

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const code = button.parentElement.querySelector("code");
    const label = button.firstChild;
    try {
      await navigator.clipboard.writeText(code.textContent);
      label.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // plain HTTP has no clipboard
      label.textContent = "Selected";
    }
    setTimeout(() => (label.textContent = "Copy"), 1500);
  });
}

// Typing beside a radio button chooses it, and choosing another clears what was typed.
for (const input of document.querySelectorAll("[data-chooses]")) {
  const radio = input.parentElement.querySelector("[type=radio]");
  input.addEventListener("input", () => radio.click());
  input.form.addEventListener("change", () => radio.checked || (input.value = ""));
}

// Breaking changes are allowed for one alias, so choosing another takes that back.
for (const box of document.querySelectorAll("[name=allow_breaking]")) {
  box.form.addEventListener("change", ({ target }) => target.name === "alias" && (box.checked = false));
}

// An element with `data-live="SECONDS"` is refreshed that often. When the server drops the
// attribute, the whole page reloads.
async function keepRefreshing(element) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, 1000 * (element.dataset.live || 1)));
    const page = document.hidden ? null : await currentPage();
    if (!page) continue;
    const fresh = page.getElementById(element.id);
    if (fresh?.dataset.live === undefined) return location.reload();
    element.dataset.live = fresh.dataset.live;
    if (fresh.innerHTML !== element.innerHTML) replaceKeepingFocus(element, fresh);
  }
}

async function currentPage() {
  try {
    const response = await fetch(location.href);
    if (response.status >= 500) return null;
    return new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return null; // the server is restarting
  }
}

function replaceKeepingFocus(element, fresh) {
  if (element.querySelector(":active")) return; // a click needs its button until it ends
  const focused = element.contains(document.activeElement) && document.activeElement.outerHTML;
  element.replaceChildren(...fresh.childNodes);
  [...element.querySelectorAll("a, button")].find((each) => each.outerHTML === focused)?.focus();
}

document.querySelectorAll("[data-live]").forEach(keepRefreshing);
