package tty

const (
	bell   = 0x07
	escape = 0x1b
	del    = 0x7f
	// longestSequence keeps a sequence that never ends from swallowing all that follows.
	longestSequence = 1 << 20
)

// lexer splits a stream into plain bytes and escape sequences.
type lexer struct {
	inSequence bool
	// sequence is what has come since the escape.
	sequence []byte
}

// next takes one byte. If that ends a sequence, it returns the sequence, without
// the escape and without the terminator of a string.
func (l *lexer) next(b byte) (sequence string, isPlain bool) {
	if b == escape || b == '\n' {
		// An escape ends a string, and starts a sequence. No sequence spans lines.
		sequence = l.end()
		l.inSequence = b == escape
		return sequence, b == '\n'
	}
	if !l.inSequence {
		return "", true
	}
	if b == bell {
		return l.end(), false
	}
	l.sequence = append(l.sequence, b)
	if l.isComplete(b) || len(l.sequence) > longestSequence {
		return l.end(), false
	}
	return "", false
}

func (l *lexer) isComplete(last byte) bool {
	switch l.sequence[0] {
	case ']', 'P', '_', '^', 'X', 'k': // These start strings.
		return false
	case '[':
		return len(l.sequence) > 1 && last >= '@'
	}
	return last >= '0'
}

func (l *lexer) end() string {
	sequence := string(l.sequence)
	l.inSequence = false
	l.sequence = l.sequence[:0]
	return sequence
}
