package gateway

import (
	"fmt"
	"maps"
	"slices"
)

// openQuestion is a question that an agent has yet to answer.
type openQuestion struct {
	// onAnswer must not block. It is called with no lock held.
	onAnswer func(answer message)
	// events is the mailbox through which the question went to the agent.
	events *mailbox
}

// ask queues a question for the agent, and reports whether there was room. Only
// this link can answer it.
func (l *link) ask(question message, events *mailbox, onAnswer func(message)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !events.put(question) {
		return false
	}
	l.questions[question.id] = openQuestion{onAnswer: onAnswer, events: events}
	return true
}

// takeQuestion closes a question, and reports whether it was open.
func (l *link) takeQuestion(id string) (openQuestion, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	question, isOpen := l.questions[id]
	delete(l.questions, id)
	return question, isOpen
}

// answerQuestion passes on the answer to a question, if that is still open.
func (l *link) answerQuestion(id string, answer message) {
	if question, isOpen := l.takeQuestion(id); isOpen {
		question.onAnswer(answer)
	}
}

// failQuestions answers with an error those of the questions that are still
// open, so that the server does not wait for ever.
func (l *link) failQuestions(why string, ids ...string) {
	for _, id := range ids {
		l.answerQuestion(id, failure(codeInternal, why))
	}
}

// failQuestionsIn closes a mailbox, and fails the questions that never left it.
func (l *link) failQuestionsIn(events *mailbox, why string) {
	for _, event := range events.close() {
		l.failQuestions(why, event.id)
	}
}

// openQuestionIDs returns the ids of all that the agent has yet to answer.
func (l *link) openQuestionIDs() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.questions))
}

// questionID returns the id under which agents know the server's request. The
// server's own would collide with those of the process before it.
func (p *process) questionID(serversID string) string {
	return fmt.Sprintf(`"%s-%x"`, p.tag, serversID)
}

// askAgent sends the server's question to an agent through a mailbox.
func (p *process) askAgent(l *link, events *mailbox, question message) bool {
	serversID := question.id
	question.id = p.questionID(serversID)
	return l.ask(question, events, func(answer message) {
		p.sendWithoutWaiting(answer.answering(serversID))
	})
}

// withdrawQuestion passes a server's cancellation of its own question to the
// agent that was asked, so that its client can take the dialog down.
func (p *process) withdrawQuestion(cancellation message) {
	params := parseObject(cancellation.params)
	id := p.questionID(params.get("requestId"))
	cancellation.params = params.with("requestId", id).String()
	for _, l := range p.links() {
		question, isOpen := l.takeQuestion(id)
		if isOpen && !question.events.put(cancellation) {
			l.notifyLegacyStreams(cancellation) // The call that brought the question has ended.
		}
	}
}
