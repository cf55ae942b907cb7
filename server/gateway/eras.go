package gateway

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/mcplist"
	"github.com/coppice/coppice/internal/state"
)

const (
	// parkedPrefix tells a requestState of the gateway's from a modern server's.
	parkedPrefix = "coppice-"
	// parkedInputKey names the one input request that a parked call makes.
	parkedInputKey = "answer"
	// parkedTimeout is how long a parked call waits. It is long because a person
	// may have to answer.
	parkedTimeout = 30 * time.Minute
)

// translateResult puts a server's result in the form of the agent's era. Errors,
// and results that pass between two legacy sides, stay as they are.
func (x *exchange) translateResult(p *process, m message) message {
	switch {
	case m.failure != "":
		return m
	case x.modern:
		result := parseObject(m.result)
		if x.request.method == "resources/read" {
			result = x.markPrivate(result)
		}
		if !p.modern.Load() {
			result = x.withServerInfo(result, p.catalogue())
		}
		resultType := cmp.Or(result.get("resultType"), `"complete"`)
		return message{result: result.with("resultType", resultType).String()}
	case p.modern.Load():
		result := parseObject(m.result).without("resultType", "ttlMs", "cacheScope")
		result = result.withMeta(func(meta object) object { return meta.without(metaServer) })
		return message{result: withObjectOutput(result).String()}
	default:
		return m
	}
}

// withObjectOutput removes structured output that is not an object, for which a
// legacy client would refuse the whole result. If that was all that the result
// had, it becomes its text.
func withObjectOutput(result object) object {
	output := result.get("structuredContent")
	if output == "" || strings.HasPrefix(output, "{") {
		return result
	}
	if !gjson.Get(result.get("content"), "0").Exists() {
		result = result.with("content", `[{"type":"text","text":`+quote(output)+"}]")
	}
	return result.without("structuredContent")
}

// parkedCall is a call whose legacy server has asked a modern agent a question.
// A modern agent takes a question only as the result of its request, and
// answers by making that request again. Meanwhile the call stays open at the
// server, with no exchange to follow it.
type parkedCall struct {
	relayedCall
	question message
	// stopTimeout claims the call for an exchange. It returns false if it comes
	// too late, and the call has been given up.
	stopTimeout func() bool
}

// park sets a call aside, and returns the result that asks the agent the
// question. The call is given up if the agent ends or takes too long.
func (x *exchange) park(r relayedCall, question message) message {
	requestState := parkedPrefix + state.NewID()
	waiting, cancel := context.WithTimeout(x.link.agent.lifetime, parkedTimeout)
	giveUp := func() {
		x.link.takeParked(requestState)
		x.link.failQuestions("the agent did not answer", question.id)
		r.giveUp(nil)
		r.release()
	}
	// Under the lock, giveUp cannot take the entry before it has been added.
	x.link.mu.Lock()
	preventGiveUp := context.AfterFunc(waiting, giveUp)
	x.link.parked[requestState] = &parkedCall{
		relayedCall: r,
		question:    question,
		stopTimeout: func() bool {
			inTime := preventGiveUp()
			cancel()
			return inTime
		},
	}
	x.link.mu.Unlock()
	return inputRequired(requestState, question)
}

// inputRequired returns the result that asks a modern client a question.
func inputRequired(requestState string, question message) message {
	request := objectOf("method", quote(question.method)).with("params", cmp.Or(question.params, "{}"))
	result := objectOf("resultType", `"input_required"`).
		with("requestState", quote(requestState)).
		with("inputRequests", objectOf(parkedInputKey, request.String()).String())
	return message{result: result.String()}
}

// takeParked removes a parked call from the link, and returns it or nil.
func (l *link) takeParked(requestState string) *parkedCall {
	l.mu.Lock()
	defer l.mu.Unlock()
	parked := l.parked[requestState]
	delete(l.parked, requestState)
	return parked
}

// resume finds the parked call that the request names, and gives its server the
// agent's answer. It reports false if there is no such call.
func (x *exchange) resume() (relayedCall, bool) {
	parked := x.link.takeParked(x.params.text("requestState"))
	if parked == nil {
		return relayedCall{}, false
	}
	inTime := parked.stopTimeout()
	if !inTime {
		return relayedCall{}, false
	}
	x.link.answerQuestion(parked.question.id, x.inputResponse())
	return parked.relayedCall, true
}

// inputResponse returns the answer that the request brings to an inputRequired.
func (x *exchange) inputResponse() message {
	result := x.params.child("inputResponses").get(parkedInputKey)
	if result == "" {
		return failure(codeInternal, "the agent gave no answer")
	}
	return message{result: result}
}

// mustGatherInput reports whether m is a modern server's request for input,
// which the agent would not understand because it is of the legacy era.
func (x *exchange) mustGatherInput(p *process, m message) bool {
	if x.modern || !p.modern.Load() || m.failure != "" {
		return false
	}
	return parseObject(m.result).text("resultType") == "input_required"
}

// gatherInput asks a legacy agent what a modern server needs, and returns the
// params with which to send the call again.
func (x *exchange) gatherInput(ctx context.Context, result object) (object, error) {
	var responses object
	for _, input := range result.child("inputRequests") {
		request := parseObject(input.raw)
		question := message{method: request.text("method"), params: request.get("params")}
		response, err := x.inputFor(ctx, question)
		if err != nil {
			return nil, err
		}
		responses = append(responses, member{key: input.key, raw: response})
	}
	params := x.params.
		with("inputResponses", responses.String()).
		with("requestState", result.get("requestState"))
	return params, nil
}

// inputFor returns the raw result for one of a modern server's input requests.
func (x *exchange) inputFor(ctx context.Context, question message) (string, error) {
	if question.method == methodRoots {
		return x.rootsForModernServer(ctx, question), nil
	}
	if !x.abilities.canAnswer(question.method, false) {
		return "", fmt.Errorf("the agent's client does not answer %s", question.method)
	}
	return x.askAndWait(ctx, question)
}

// askAndWait puts a question to a legacy client, and returns the raw result.
func (x *exchange) askAndWait(ctx context.Context, question message) (string, error) {
	answers := make(chan message, 1)
	question.id = quote(state.NewID())
	// The question is written here, so its mailbox is never read.
	x.link.ask(question, newMailbox(), func(answer message) { answers <- answer })
	defer x.link.takeQuestion(question.id)
	x.emit(question)
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-x.connection.Done():
		return "", errHungUp
	case answer := <-answers:
		if answer.failure != "" {
			return "", mcplist.Refusal{Raw: answer.failure}
		}
		return answer.result, nil
	}
}
