package keeper

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/journal"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

const (
	// lookDelay gathers a burst of output into one look.
	lookDelay = 30 * time.Millisecond
	// lookPoll is the time between looks while something may change unannounced. That
	// is so for restAfter from the last output, key or signal.
	lookPoll  = 200 * time.Millisecond
	restAfter = 7 * time.Second
)

// ExitStatus is the error by which a keeper ends as its client did.
type ExitStatus int

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// keeper's fields belong to the goroutine of [keeper.loop], unless they say otherwise.
type keeper struct {
	plan    Plan
	dir     agents.LaunchDir
	record  agents.Record
	journal journal.Journal
	watch   drivers.Watch

	// output and terminal have locks of their own. terminal is nil for a headless client.
	output   *output
	terminal *terminal
	client   *client

	// tasks brings work from other goroutines, and stirred news of output or keys.
	tasks   chan func()
	stirred chan struct{}

	progress
	mailbox
	// stopping means that the host is about to signal the client itself.
	stopping bool
	// wasStopped means that a host asked for that, as a machine that shuts down does not.
	wasStopped bool
	// overBudget means that the keeper has stopped it for its cost.
	overBudget bool
	// interrupted means that a headless client was asked to end its turn.
	interrupted bool
}

// Keep runs the launch whose directory is args[0], and returns once its client has
// ended. The last of known that has the client's name watches it.
func Keep(args []string, known []drivers.Driver) error {
	if len(args) == 0 {
		_, err := fmt.Fprintln(os.Stdout, Greeting)
		return err
	}
	k := &keeper{dir: agents.LaunchDir(args[0]), tasks: make(chan func()), stirred: make(chan struct{}, 1)}
	if err := k.load(); err != nil {
		return err
	}
	defer k.output.log.Close()

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGWINCH)
	if !k.plan.Headless && term.IsTerminal(int(os.Stdin.Fd())) {
		terminal, err := openTerminal(k.output, k.stir)
		if err != nil {
			return err
		}
		defer terminal.restore()
		k.terminal = terminal
	}
	stopListening, err := k.listen()
	if err != nil {
		return err
	}
	defer stopListening()

	k.watch = k.newWatch(known)
	if err := k.start(k.plan.Argv); err != nil {
		return err
	}
	k.look()
	return k.finish(k.loop(signals))
}

// load reads the plan, and what earlier runs of the agent have left.
func (k *keeper) load() (err error) {
	k.plan, err = ReadPlan(k.dir)
	if err != nil {
		return err
	}
	k.record, err = agents.In(k.plan.ProjectState).Get(k.plan.Session)
	if err != nil {
		return err
	}
	k.journal = journal.In(k.plan.ProjectState)
	earlier, err := k.journal.Status(context.Background(), k.record.ID)
	if err != nil {
		return err
	}
	k.earlierUsage = earlier.Usage
	k.began = time.Now()

	log, err := k.journal.OpenLog(k.record.ID)
	if err != nil {
		return err
	}
	k.output = &output{log: log, holding: k.plan.HasWatcher}
	return k.loadQueue()
}

func (k *keeper) newWatch(known []drivers.Driver) drivers.Watch {
	var watcher drivers.Watcher
	for _, driver := range known {
		if driver.Client().Name == k.record.Client {
			watcher, _ = driver.(drivers.Watcher)
		}
	}
	if !k.plan.HasWatcher {
		return blind{}
	}
	if watcher == nil {
		return blind{why: "the helper lacks the driver for " + k.record.Client + ": pass sessions.Job to workspace.ServeHelper"}
	}
	return watcher.Watch(drivers.Run{
		Dir:      k.record.Path,
		StateDir: string(k.dir),
		Env:      os.Environ(),
		Argv:     k.plan.Argv,
		Headless: k.plan.Headless,
		Asks:     k.plan.Asks,
		Prompted: k.plan.Prompted,
		Resumed:  k.plan.Resumed,
		Console:  console{k},
	})
}

// stir asks for a look. Any goroutine may call it.
func (k *keeper) stir() {
	select {
	case k.stirred <- struct{}{}:
	default:
	}
}

// do has the loop run a task, and waits for it. Once the loop has ended it waits
// for good, as the process is about to exit.
func (k *keeper) do(task func()) {
	done := make(chan struct{})
	k.tasks <- func() {
		task()
		close(done)
	}
	<-done
}

// loop returns how the client ended.
func (k *keeper) loop(signals <-chan os.Signal) syscall.WaitStatus {
	timer := time.NewTimer(lookDelay)
	lastStirred := time.Now()
	stirred := k.stirred
	for {
		select {
		case task := <-k.tasks:
			task()
			k.stir()
		case <-stirred:
			stirred = nil // Further news can wait for the look.
			lastStirred = time.Now()
			timer.Reset(k.untilNextLook())
		case <-timer.C:
			stirred = k.stirred
			k.look()
			if k.isUnsettled() || time.Since(lastStirred) < restAfter {
				timer.Reset(lookPoll)
			}
		case sig := <-signals:
			k.forward(sig.(syscall.Signal))
		case ended := <-k.client.ended:
			k.observe()
			if !k.continueWithMessages(ended) {
				return ended
			}
		}
	}
}

// untilNextLook keeps a client that draws all the time from being looked at all the time.
func (k *keeper) untilNextLook() time.Duration {
	return max(lookDelay, lookPoll/2-time.Since(k.lookedAt))
}

func (k *keeper) isUnsettled() bool {
	activity := k.status.Activity
	changesUnannounced := activity == drivers.ActivityStarting || activity == drivers.ActivityWorking && !k.silent
	return changesUnannounced || len(k.queue) > 0 || k.silent && k.output.isHolding()
}

// look brings the status up to date, and hands over any message that can go.
func (k *keeper) look() {
	k.lookedAt = time.Now()
	k.observe()
	k.holdToBudget()
	// A known client may be slow to give its first sign.
	if age := time.Since(k.began); k.silent && (age > keyPatience || k.plan.CustomCommand && age > startPatience) {
		k.output.stopHolding()
	}
	k.deliver()
	k.publish(k.current())
	k.respondToSenders()
}

// holdToBudget stops a client once, when its cost has reached the budget.
func (k *keeper) holdToBudget() {
	cost := k.seen.Usage.Cost()
	if k.silent && k.reported != nil {
		cost = k.reported.Usage.Cost()
	}
	// A client that is about to end by itself would only lose its result.
	isEnding := k.plan.Headless && k.seen.Result != ""
	isOver := k.plan.BudgetUSD > 0 && cost >= k.plan.BudgetUSD
	if isOver && !isEnding && !k.stopping && k.current().Activity == drivers.ActivityWorking {
		k.overBudget = true
		k.forward(syscall.SIGTERM)
	}
}

func (k *keeper) forward(sig syscall.Signal) {
	switch {
	case sig == syscall.SIGWINCH && k.terminal != nil:
		k.terminal.resize()
	case sig == syscall.SIGWINCH, sig == syscall.SIGTERM && k.stopping:
		// A second SIGTERM would have some clients exit without saving.
	case sig != syscall.SIGTERM && k.client.sharesTerminal:
		// The terminal has sent it to the client too.
	default:
		k.stopping = k.stopping || sig == syscall.SIGTERM
		k.client.id.Signal(sig)
	}
}

// finish records the end, and returns the keeper's own result.
func (k *keeper) finish(ended syscall.WaitStatus) error {
	k.output.stopHolding()
	k.failWaitingSenders()
	k.publish(k.final(ended))
	k.respondToSenders()
	const signalBase = 128 // as in a shell
	switch {
	case ended.Signaled():
		return ExitStatus(signalBase + int(ended.Signal()))
	case ended.ExitStatus() != 0:
		return ExitStatus(ended.ExitStatus())
	}
	return nil
}

// blind is the watch of a client that no driver can follow.
type blind struct{ why string }

func (blind) Signal(drivers.Signal) {}
func (blind) Line([]byte) bool      { return false }
func (b blind) Look() drivers.Status {
	return drivers.Status{Activity: drivers.ActivityStarting, Detail: b.why}
}
func (blind) Deliver(string) (bool, error) { return false, nil }
func (blind) Answer(drivers.Answer) error  { return drivers.ErrUnsupported }
func (blind) Interrupt() error             { return drivers.ErrUnsupported }
