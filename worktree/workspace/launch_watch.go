package workspace

import (
	"strings"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/keeper"
	"github.com/coppice/coppice/internal/prompt"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// carryOn is for a resumed agent that has nobody to tell it what to do.
const carryOn = "You were stopped, and have been started again. Carry on where you left off."

// addWatching tells the driver how to signal the keeper, and what to resume.
func (b *launchBuilder) addWatching(request *drivers.Request) (err error) {
	if b.background.CarryOn != nil {
		b.chooseConversation(request)
	}
	if _, canWatch := b.driver.(drivers.Watcher); canWatch && b.background.Watched {
		request.Signal, err = b.HelperCommand(keeper.SignalJob, b.launch.StateDir)
	}
	return err
}

// chooseConversation carries on the earlier one where the client still has it.
// Otherwise the agent gets its first prompt again.
func (b *launchBuilder) chooseConversation(request *drivers.Request) {
	resume := b.background.CarryOn
	request.Resume = resume.Conversation
	resumer, canResume := b.driver.(drivers.Resumer)
	if canResume && request.Resume != "" && resumer.CanResume(*request) {
		request.Prompt = resume.Prompt
		if request.Prompt == "" && (request.Headless || request.Unattended) {
			request.Prompt = carryOn
		}
		if prompt.IsCommand(request.Prompt) {
			request.Prompt = "[message] " + request.Prompt
		}
		return
	}
	request.Resume = ""
	request.Prompt = strings.TrimSpace(request.Prompt + "\n\n" + resume.Prompt)
	b.launch.Warn(warning.Newf(warning.StartsAfresh, agents.StartsAfresh))
}

// writePlan tells the agent's keeper what to run.
func (b *launchBuilder) writePlan(request drivers.Request, invocation drivers.Invocation, isCustomCommand bool) error {
	if !b.background.Watched {
		return nil
	}
	plan := keeper.Plan{
		ProjectState:  b.StateDir(),
		Session:       b.launch.record.ID,
		Argv:          b.launch.Argv,
		CustomCommand: isCustomCommand,
		HasWatcher:    request.Signal != nil,
		Headless:      request.Headless || invocation.Headless,
		Asks:          request.Asks,
		Prompted:      request.Prompt != "",
		Resumed:       request.Resume,
		BudgetUSD:     request.BudgetUSD,
	}
	return plan.Write(b.launch.dir)
}
