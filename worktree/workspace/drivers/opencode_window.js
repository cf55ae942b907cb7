// Coppice's plugin for opencode's terminal interface. It records what the server
// cannot know: that the window is ready, what it shows, and whether a dialog is open.
import { createEffect, createMemo, createRoot } from "solid-js"
import { record } from "./records.js"

// shownSession is "" on the home screen, and undefined where no main session shows.
function shownSession(api) {
  const route = api.route.current
  if (route.name === "home") return ""
  const session = route.name === "session" ? api.state.session.get(route.params.sessionID) : undefined
  return session?.parentID ? undefined : session?.id
}

function follow(api) {
  const session = createMemo(() => shownSession(api))
  const dialog = createMemo(() => api.ui.dialog.open)
  const ready = createMemo(() => api.state.ready)
  createEffect(() => {
    if (ready()) record("window", { sessionID: session(), dialog: dialog() })
  })
}

export default { id: "coppice.watch", tui: async (api) => createRoot(() => follow(api)) }
