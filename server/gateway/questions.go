package gateway

import "github.com/coppice/coppice/internal/state"

// askAgent sends a server's question to a legacy agent, on the response to its
// call, and returns the id that the question has there. The answer comes in
// another POST, and onAnswer is called with it under Gateway.mu.
func (x *exchange) askAgent(question message, onAnswer func(message)) (id string) {
	x.locked(func() { question = x.link.registerQuestion(question, onAnswer) })
	x.emit(question)
	return question.id
}

// failUnanswered answers with an error those of the questions that the agent
// has left open, so that the server does not wait for ever.
func (x *exchange) failUnanswered(ids ...string) {
	x.locked(func() {
		for _, id := range ids {
			x.link.answerQuestion(id, failure(codeInternal, "the call has ended"))
		}
	})
}

// registerQuestion returns the question under a new id, which only this link
// can answer. The caller holds Gateway.mu.
func (l *link) registerQuestion(question message, onAnswer func(message)) message {
	question.id = quote(state.NewID())
	l.questions[question.id] = onAnswer
	return question
}

// answerQuestion passes on the answer to an open question, and reports whether
// there was one with this id. The caller holds Gateway.mu.
func (l *link) answerQuestion(id string, answer message) bool {
	onAnswer := l.questions[id]
	if onAnswer == nil {
		return false
	}
	delete(l.questions, id)
	onAnswer(answer)
	return true
}
