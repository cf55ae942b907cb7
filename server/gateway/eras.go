package gateway

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/coppice/coppice/internal/state"
)

// translateResult touches a result only where the two sides differ in era.
func (x *exchange) translateResult(p *process, m message) message {
	switch modern := p.modern.Load(); {
	case m.failure != "", !modern && !x.modern:
		return m
	case !x.modern:
		result := parseObject(m.result).without("resultType", "ttlMs", "cacheScope")
		return message{result: result.withMeta(func(meta object) object { return meta.without(metaServer) }).String()}
	}
	result := parseObject(m.result)
	if x.request.method == "resources/read" {
		result = x.markPrivate(result)
	}
	return message{result: result.with("resultType", cmp.Or(result.get("resultType"), `"complete"`)).String()}
}

// parkedCall is a flight whose legacy server has asked a modern agent something.
// That agent answers by making its request again.
type parkedCall struct {
	relayedCall
	question    message
	stopTimeout func() bool
}

const parkedPrefix = "coppice-"

func (x *exchange) park(f relayedCall, question message) message {
	const patience = 30 * time.Minute
	key, l := parkedPrefix+state.NewID(), x.link
	waiting, giveUp := context.WithTimeout(l.agent.lifetime, patience)
	x.locked(func() {
		stop := context.AfterFunc(waiting, func() {
			x.locked(func() { delete(l.parked, key) })
			f.process.sendWithoutWaiting(failure(codeInternal, "the agent did not answer").answering(question.id))
			f.process.abandon(f.call)
			f.release()
		})
		l.parked[key] = &parkedCall{f, question, func() bool { defer giveUp(); return stop() }}
	})
	request := object{{"method", quote(question.method)}, {"params", cmp.Or(question.params, "{}")}}
	return message{result: object{
		{"resultType", `"input_required"`}, {"requestState", quote(key)}, {"inputRequests", object{{"answer", request.String()}}.String()},
	}.String()}
}

func (x *exchange) resume() (f relayedCall, ok bool) {
	var waiting *parkedCall
	key := x.params.text("requestState")
	x.locked(func() {
		waiting = x.link.parked[key]
		delete(x.link.parked, key)
	})
	if waiting == nil || !waiting.stopTimeout() {
		return f, false
	}
	answer := message{result: x.params.child("inputResponses").get("answer")}
	if answer.result == "" {
		answer = failure(codeInternal, "the agent gave no answer")
	}
	waiting.process.sendWithoutWaiting(answer.answering(waiting.question.id))
	return waiting.relayedCall, true
}

// gatherInput asks a legacy agent what a modern server needs, and returns the
// parameters with which to carry the call on.
func (x *exchange) gatherInput(ctx context.Context, p *process, result object) (object, error) {
	var answers object
	for _, asked := range result.child("inputRequests") {
		request := parseObject(asked.raw)
		answer, question := make(chan message, 1), message{method: request.text("method"), params: request.get("params")}
		if question.method == "roots/list" {
			answer <- message{result: p.slot.rootsResult()}
		} else if x.abilities.canAnswer(question.method) {
			defer x.failUnanswered([]string{x.askAgent(question, func(m message) { answer <- m })})
		} else {
			return nil, fmt.Errorf("the agent's client does not answer %s", question.method)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case m := <-answer:
			if m.failure != "" {
				return nil, serverError{m.failure}
			}
			answers = append(answers, member{asked.key, m.result})
		}
	}
	return x.params.with("inputResponses", answers.String()).with("requestState", result.get("requestState")), nil
}
