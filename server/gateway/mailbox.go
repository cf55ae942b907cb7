package gateway

import "sync"

// mailboxBytes is how much can wait for a client before more is dropped. That is
// how an agent that has stopped reading is kept from stalling others.
const mailboxBytes = 8 << 20

// messageOverhead is counted for each message, so that empty ones fill a mailbox too.
const messageOverhead = 128

// mailbox holds the messages that wait to be written to one client. Putting one
// in never blocks, and an empty mailbox costs almost nothing.
type mailbox struct {
	// ready has a value when there may be something to take.
	ready chan struct{}

	// mu guards the fields below. No other lock is taken under it.
	mu     sync.Mutex
	queue  []message
	size   int
	closed bool
}

func newMailbox() *mailbox {
	return &mailbox{ready: make(chan struct{}, 1)}
}

// put queues m, and reports false if the mailbox is full or closed.
func (b *mailbox) put(m message) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || b.size > mailboxBytes {
		return false
	}
	b.queue = append(b.queue, m)
	b.size += len(m.params) + messageOverhead
	b.wake()
	return true
}

// wake makes sure that ready has a value.
func (b *mailbox) wake() {
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// take returns the oldest message, if there is one.
func (b *mailbox) take() (m message, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		b.queue = nil // This frees what a burst has left.
		return message{}, false
	}
	m = b.queue[0]
	b.queue = b.queue[1:]
	b.size -= len(m.params) + messageOverhead
	b.wake()
	return m, true
}

// close refuses any further message, and returns those that are left.
func (b *mailbox) close() []message {
	b.mu.Lock()
	defer b.mu.Unlock()
	left := b.queue
	b.queue = nil
	b.closed = true
	return left
}
