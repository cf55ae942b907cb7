package gateway

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/coppice/coppice/internal/testenv"
)

// FuzzParseMessage holds the parser to what encoding/json, and so a peer, reads in
// the same bytes. What it has found is in testdata/fuzz, and runs with the tests.
func FuzzParseMessage(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a\u0062","Name":"c","_meta":{"progressToken":"t"}}}`))
	f.Add([]byte("{\"result\":{\"a\":[1.10,\"}\\\"\"]},\r\n\"id\":\"x\",\"error\":null}"))
	f.Add([]byte(`{"id":null,"method":"notifications/\ud83d\ude00","params":{"\u006eame":"\ud83d\ude00"}}`))
	f.Add([]byte(`{"id":2,"error":{"code":-1,"message":""}}`))
	f.Add([]byte(`{"id":[1],"method":"ping"}`))
	f.Add([]byte(`{"id":3,"method":"ping","result":{},"error":{}}`))
	f.Add([]byte(`{"id":4,"result":null,"error":{}}`))
	f.Add([]byte(`{"method":"\ud800\u0041","params":{"\ud800\u0041":1}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, ok := parseMessage(data)
		if !ok {
			return
		}
		sent := decode(t, data)
		line := m.line()
		relayed := decode(t, line)
		testenv.Equal(t, bytes.IndexAny(line, "\r\n"), len(line)-1)
		testenv.Equal(t, m.method, textIn(sent["method"]))
		for _, key := range []string{"id", "params", "result", "error"} {
			if relayed[key] != nil {
				testenv.Equal(t, string(compact(relayed[key])), string(compact(sent[key])))
			}
		}
		again, _ := parseMessage(line)
		testenv.Equal(t, again == m, true)
		checkShape(t, m)
		checkParams(t, m)

		// The outline of a line that is too long names the same request.
		short, _, _ := newLineReader(bytes.NewReader(line), 0).next()
		outlined, _ := parseMessage(short)
		testenv.Equal(t, outlined.id, m.id)
	})
}

// checkShape makes sure that a message is of one kind, with an id that can be sent back.
func checkShape(t *testing.T, m message) {
	if m.id != "" && !strings.ContainsAny(m.id[:1], `"-0123456789`) {
		t.Errorf("the id %s is neither a string nor a number", m.id)
	}
	if m.method != "" && m.hasOutcome() || m.result != "" && m.failure != "" {
		t.Errorf("%s is of two kinds", m.line())
	}
}

// checkParams makes sure that the name which a role is checked against is the one
// that was sent, and that the members beside it come through a rewrite.
func checkParams(t *testing.T, m message) {
	if !strings.HasPrefix(m.params, "{") {
		return
	}
	params := parseObject(m.params)
	sent := decode(t, []byte(m.params))
	testenv.Equal(t, params.text("name"), textIn(sent["name"]))
	testenv.Equal(t, decode(t, []byte(params.String())), sent)
	testenv.Equal(t, utf8.ValidString(quote(params.text("name"))), true)
}

func decode(t *testing.T, data []byte) (members map[string]json.RawMessage) {
	t.Helper()
	testenv.Check(t, json.Unmarshal(data, &members))
	return members
}

func textIn(raw json.RawMessage) (text string) {
	_ = json.Unmarshal(raw, &text) // Anything but a string has no text.
	return text
}

func TestALineOverTheLimitCostsOnlyThatLine(t *testing.T) {
	fits := `{"id":1,"result":"` + strings.Repeat("x", 3*readBufferSize) + `"}`
	over := `{"result":{"id":2,"text":"\"}\\` + strings.Repeat("x", 5*readBufferSize) + `"},"id":3}`
	lines := newLineReader(strings.NewReader(fits+"\n"+over+"\n\nlast"), len(fits))
	var got []string
	for {
		line, tooLong, err := lines.next()
		if err != nil {
			break
		}
		testenv.Equal(t, tooLong, len(got) == 1)
		got = append(got, strings.TrimSpace(string(line)))
	}
	testenv.Equal(t, got, []string{fits, `{"result":{},"id":3}`, "", "last"})
}

func TestASessionIDCarriesTheClientsAbilities(t *testing.T) {
	const declared = `{"sampling":{},"x":"a.b"}`
	testenv.Equal(t, sessionAbilities(newSession(declared)), declared)
	huge := abilities(`{"sampling":{},"x":"` + strings.Repeat("x", longestAbilities) + `"}`)
	testenv.Equal(t, sessionAbilities(newSession(huge)), `{"sampling":{}}`)
	testenv.Equal(t, sessionAbilities("true-true-false-abc"), `{"elicitation":{"form":{},"url":{}}}`)
	testenv.Equal(t, sessionAbilities("abc.!"), "")
}
