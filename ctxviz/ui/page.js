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
