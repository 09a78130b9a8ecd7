// A button's first click redraws the page, so the second would hit whatever has taken its place.
window.ignoresDoubleClicks ??= (() => {
    const BUTTONS = ":is(.stButton, .stFormSubmitButton, .stDownloadButton, .stPopover) button";
    const STEPPERS = ".st-key-Previous-call, .st-key-Next-call";
    const MILLISECONDS = 500, PIXELS = 5;
    let first = null, isRepeat = false;
    function judge(event) {
        if (event.type === "click" && !event.detail) return;  // From the keyboard.
        if (event.type === "pointerdown") {
            isRepeat = first !== null && MILLISECONDS > event.timeStamp - first.timeStamp
                && PIXELS > Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY);
        }
        // The system's own count allows for those who have set a slower double click.
        if (isRepeat || (first !== null && event.detail > 1)) {
            event.preventDefault();
            event.stopImmediatePropagation();
        } else if (event.type === "click") {
            first = event.target.closest(BUTTONS) && !event.target.closest(STEPPERS) ? event : null;
        }
    }
    for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
        window.addEventListener(type, judge, true);
    }
    return true;
})();

// Play and Follow ask for their next redraw through hidden buttons. Streamlit's own timer would not wait for
// the last redraw, and so skip calls, nor for the end of a drag, which a new chart or slider would cancel.
window.ticks ??= (() => {
    const PAUSE_MS = 400, DRAGGABLE = ".stPlotlyChart, .st-key-call";
    let isPressed = false, lastAimed = 0, lastBusy = 0;
    for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
        window.addEventListener(type, event => {
            isPressed = (event.buttons & 1) > 0;
            // A redraw takes a moment, so Follow also waits while a drag may be about to start.
            if (event.target.closest?.(DRAGGABLE)) lastAimed = performance.now();
        }, true);
    }
    return setInterval(() => {
        const now = performance.now(), button = name => document.querySelector(`.st-key-tick-${name} button`);
        if (isPressed || !document.querySelector("[data-test-script-state=notRunning]")) lastBusy = now;
        if (PAUSE_MS > now - lastBusy) return;
        lastBusy = now;
        // A frame of Play also takes in what a followed log has gained.
        if (button("play")) button("play").click();
        else if (now - lastAimed > PAUSE_MS) button("follow")?.click();
    }, PAUSE_MS / 4);
})();

// "Copy" also selects the code, since a page that is not served securely has no clipboard.
window.copies ??= (() => {
    const TICK_MS = 2000;
    window.addEventListener("click", async event => {
        const button = event.target.closest?.("[class*=st-key-copy-] button");
        if (!button) return;
        const code = button.closest("[class*=st-key-to-copy-]").querySelector("code");
        getSelection().selectAllChildren(code);
        if (!navigator.clipboard) return;
        await navigator.clipboard.writeText(code.textContent);
        button.dataset.copied = "";
        setTimeout(() => delete button.dataset.copied, TICK_MS);
    });
    return true;
})();

// Any press or key may swap the four answers for a replay, which page.css then gives their height.
window.notesHeadline ??= ["pointerdown", "keydown"].map(type => window.addEventListener(type, () => {
    const answers = document.querySelector(".st-key-answers");
    if (answers) document.documentElement.style.setProperty("--answers-height", `${answers.offsetHeight}px`);
}, true));

// Streamlit makes a chart anew whenever its figure changes, so the zoom is noted and put back.
window.keepsZoom ??= (() => {
    const seen = new WeakSet();
    function keepZoom(plot) {
        seen.add(plot);
        const name = `zoom of ${plot.layout.uirevision}`, noted = () => JSON.parse(sessionStorage[name] ?? "{}");
        const whole = {};
        for (const axis of Object.keys(plot.layout).filter(key => /^[xy]axis/.test(key))) {
            const {range, fixedrange} = plot.layout[axis];
            if (!fixedrange) whole[`${axis}.range`] = range ? [...range] : null;
        }
        plot.on("plotly_react", () => {
            const isLost = ([end, at]) => plot.layout[end.split(".")[0]]?.range?.[end.at(-2)] !== at;
            if (Object.entries(noted()).some(isLost)) Plotly.relayout(plot, noted());
        });
        plot.on("plotly_relayout", change => {
            const ends = Object.entries(change).filter(([key]) => key.includes(".range["));
            if (ends.length) sessionStorage[name] = JSON.stringify({...noted(), ...Object.fromEntries(ends)});
        });
        // Plotly misses a double click if its first click has already brought a new chart.
        plot.addEventListener("mousedown", event => {
            if (event.detail === 2 && name in sessionStorage) {
                sessionStorage.removeItem(name);
                Plotly.relayout(plot, structuredClone(whole));
            }
        }, true);
        plot.on("plotly_doubleclick", () => sessionStorage.removeItem(name));
    }
    new MutationObserver(changes => {
        for (const {target} of changes) if (target.layout?.uirevision && !seen.has(target)) keepZoom(target);
    }).observe(document.body, {subtree: true, attributeFilter: ["class"]});
    return true;
})();

// Streamlit draws each new chart twice: unseen at first, and again once it knows the width. This blanks the first.
window.drawsOnce ??= setInterval(() => {
    if (!window.Plotly) return;
    clearInterval(window.drawsOnce);
    const draw = Plotly.react;
    Plotly.react = (plot, figure) => {
        if (figure.layout.width || plot.data) return draw(plot, figure);
        const unseen = {visible: false};
        const drawn = draw(plot, {...figure, data: [], layout: {xaxis: unseen, yaxis: {...unseen}}});
        // Streamlit reads the figure back from here.
        Object.assign(plot, {data: figure.data, layout: figure.layout});
        return drawn;
    };
}, 100);
