package gateway

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcplist"
)

const (
	methodRoots        = "roots/list"
	methodRootsChanged = "notifications/roots/list_changed"

	// rootsPatience is how long a client has to name its roots. No person is involved.
	rootsPatience = 5 * time.Second
	// A server that has been given its roots gets rootsSettleRounds pauses of
	// rootsSettlePause, each followed by a ping, in which to apply them.
	rootsSettleRounds = 3
	rootsSettlePause  = 20 * time.Millisecond
	// rootsStatePrefix begins the requestState of a call that waits for a start,
	// which in turn waits for the client's roots. The question's id follows it.
	rootsStatePrefix = parkedPrefix + "roots-"
)

// mayRequireInput are the methods that the modern era lets a server answer with a question.
var mayRequireInput = []string{"tools/call", "prompts/get", "resources/read"}

// rootsClient is the client that a process's roots/list is passed on to.
type rootsClient struct {
	link *link
	// duringStart is the [startup.questions] of the process's start.
	duringStart *mailbox
}

// asksForRoots reports whether the slot's server gets its roots from this client.
func (s *slot) asksForRoots(client abilities) bool {
	return s.takesClientRoots && client.has("roots")
}

// rootsResult returns the JSON with which to answer the server's roots/list. That is
// the client's answer if it names any root, and otherwise the slot's own root.
func (s *slot) rootsResult(fromClient message) string {
	if gjson.Get(fromClient.result, "roots.0").Exists() {
		return fromClient.result
	}
	if s.root == "" {
		return `{"roots":[]}`
	}
	uri := url.URL{Scheme: "file", Path: s.root}
	return `{"roots":[{"uri":` + quote(uri.String()) + "}]}"
}

// answerRoots sees that the server's roots/list gets an answer, with the client's
// help if it can be had. It does not wait for that.
func (p *process) answerRoots(request message) {
	answered := make(chan struct{})
	p.rootsAnswered.Store(&answered)
	reply := func(fromClient message) {
		p.sendWithoutWaiting(message{id: request.id, result: p.slot.rootsResult(fromClient)})
		close(answered)
	}
	if !p.askClientForRoots(request, reply) {
		reply(message{})
	}
}

// askClientForRoots reports whether it found a way to the client.
func (p *process) askClientForRoots(question message, onAnswer func(message)) bool {
	if p.rootsClient == nil {
		return false
	}
	l := p.rootsClient.link
	var ways []*mailbox
	if c := p.attributableCall(); c != nil {
		ways = append(ways, c.events)
	}
	for _, s := range l.openStreams() {
		if s.isLegacy() {
			ways = append(ways, s.events)
		}
	}
	ways = append(ways, p.rootsClient.duringStart)

	question.id = p.questionID(question.id)
	for _, way := range ways {
		if l.ask(question, way, onAnswer) {
			time.AfterFunc(rootsPatience, func() { l.failQuestions("the client did not answer", question.id) })
			return true
		}
	}
	return false
}

// letRootsSettle holds back the first call of a server that asked for roots at
// its start. The protocol gives a server no way to say that it has applied
// them, and a call that comes right behind the answer is served under the
// server's default directory.
func (p *process) letRootsSettle(ctx context.Context) error {
	answered := p.rootsAnswered.Load()
	if answered == nil {
		return nil
	}
	select {
	case <-*answered:
	case <-ctx.Done():
		return ctx.Err()
	}
	for range rootsSettleRounds {
		time.Sleep(rootsSettlePause)
		// Any answer will do, also an error from a server that has no ping.
		_, err := p.request(ctx, "ping", nil)
		if err != nil && !mcplist.IsRefusal(err) {
			return err
		}
	}
	return nil
}

// rootsNeeded ends a modern client's wait for a start, since such a client takes a
// question only as the result of its request. The start goes on meanwhile.
type rootsNeeded struct {
	question message
}

func (rootsNeeded) Error() string { return "the server needs the client's roots" }

// result asks the client the question, and to make its request again.
func (n rootsNeeded) result() message {
	return inputRequired(rootsStatePrefix+unquote(n.question.id), n.question)
}

// askDuringStart passes on the roots/list of a server that the request waits for.
func (x *exchange) askDuringStart(question message) error {
	if x.modern && slices.Contains(mayRequireInput, x.request.method) {
		return rootsNeeded{question: question}
	}
	x.putQuestion(question)
	return nil
}

// deliverRoots passes on the answer to a [rootsNeeded], if the request brings one.
// What is left is the request as the client first made it.
func (x *exchange) deliverRoots() {
	questionID, bringsRoots := strings.CutPrefix(x.params.text("requestState"), rootsStatePrefix)
	if bringsRoots {
		x.link.answerQuestion(quote(questionID), x.inputResponse())
		x.params = x.params.without("requestState", "inputResponses")
	}
}

// rootsForModernServer returns the roots for a modern server's call by a legacy client.
func (x *exchange) rootsForModernServer(ctx context.Context, question message) string {
	var fromClient message
	if x.link.slot.asksForRoots(x.abilities) {
		ctx, cancel := context.WithTimeout(ctx, rootsPatience)
		defer cancel()
		fromClient.result, _ = x.askAndWait(ctx, question) // With no answer, the worktree will do.
	}
	return x.link.slot.rootsResult(fromClient)
}
