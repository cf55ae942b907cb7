package drivers

import (
	"time"

	"github.com/coppice/coppice/internal/fault"
)

// ErrUnsupported is something that a client has no way to do.
var ErrUnsupported = fault.New("unsupported", "the client has no way to do that", "See what each client supports in docs/clients.md.")

// ErrNotAsked is an answer to a question that is over, or was never asked.
var ErrNotAsked = fault.New("not_asked", "the agent does not wait at that question", "See what it is doing now.")

// Support lists the optional parts of a [Request] that a client carries out.
type Support struct {
	Model, Instructions, Asks bool
}

// Supporter is a [Driver] that carries out optional parts of a request. A launch
// that asks for any other is refused, since the client would ignore it.
type Supporter interface {
	Supports(Request) Support
}

// Watcher is a [Driver] that can tell what its client is doing, and steer it.
type Watcher interface {
	// Watch is called in the agent's keeper, just before the client starts. The
	// keeper is the helper process that is the client's parent.
	Watch(Run) Watch
}

// Resumer is a [Driver] whose client can carry on an earlier conversation.
type Resumer interface {
	// CanResume reports whether the client still has the conversation in Request.Resume.
	CanResume(Request) bool
}

// Run is one start of a client.
type Run struct {
	// Dir and StateDir are those of the [Request].
	Dir, StateDir string
	// Env is the client's environment, and Argv its command.
	Env, Argv []string
	// Headless is that of the [Invocation], and Asks that of the request.
	Headless, Asks bool
	// Prompted means that the client was given a first message.
	Prompted bool
	// Resumed is the conversation that it carries on, or "".
	Resumed string
	Console Console
}

// Watch follows one running client. Its methods are never called at the same
// time, and must return quickly, since the client's hooks wait for them.
type Watch interface {
	// Signal takes what the client gave to the command in Request.Signal.
	Signal(Signal)
	// Line takes a line of a headless client's output that starts with "{". If it
	// returns false, the line is logged as it is.
	Line(line []byte) bool
	// Look reads whatever the client does not announce, such as its files or its
	// title, and returns the status. It is called soon after any output, key or
	// signal, and then five times a second until the agent has been at rest for
	// some seconds. It is also called once the client has exited.
	//
	// The activity stays ActivityStarting until the client has given some sign. The usage
	// is that of this run alone.
	Look() Status
	// Deliver hands a message to the client, or returns false to be asked again
	// later. No other is offered until [Console.Heard] or [Console.Lost] is called.
	// The text starts with a marker, so no client takes it for a command.
	Deliver(text string) (bool, error)
	// Answer answers the question that Look has just returned. The answer fits
	// its kind, and each choice is given by its text.
	Answer(Answer) error
	// Interrupt ends the turn of a client that is working or waiting. A headless
	// client is sent SIGINT instead.
	Interrupt() error
}

// Continuer is a [Watch] whose headless client can take a message by being
// started again. The same Watch then follows the new process.
type Continuer interface {
	// Continue returns the command that carries on the conversation with prompt,
	// or nil if there is none.
	Continue(prompt string) (argv []string)
}

// Signal is one run of the command in Request.Signal.
type Signal interface {
	// Payload is the command's input.
	Payload() []byte
	// Hold keeps the command waiting after [Watch.Signal] has returned.
	Hold()
	// Reply has the command print output and exit.
	Reply(output []byte)
	// Waiting reports whether a held command still waits.
	Waiting() bool
}

// Console is what a [Watch] can do to its client and its session.
type Console interface {
	// PID is the client's process, or 0 before it has started.
	PID() int
	// Title is the terminal's title, as the client last set it.
	Title() string
	// Screen is the text that the terminal shows, or "" if that cannot be read. It
	// runs a program, so call it only when it is needed.
	Screen() string
	// LastKey is when a person last pressed a key in the window.
	LastKey() time.Time
	// Type pastes text and presses Enter. It returns false, and types nothing, while
	// a person is typing. Signals wait until it has returned.
	Type(text string) bool
	// Press sends keys, such as "\x1b" for Esc.
	Press(keys string)
	// Log adds a line to the session's log. From the first call on, the terminal's
	// own text is left out of that.
	Log(line string)
	// Heard says that the client has taken a prompt, whoever wrote it.
	Heard(prompt string)
	// Lost says that the message last handed over will never be heard. It is then
	// offered again.
	Lost()
}
