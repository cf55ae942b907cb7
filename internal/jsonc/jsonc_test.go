package jsonc

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var handWritten = []string{
	"{}", "{}\n", `{"a": 1}`, "{\n\t\"a\": [1, 2], // why\n\t\"hooks\": {}\n}\n", "// top\n{\r\n    \"a\": 1,\r\n}\r\n",
	"{\n  \"hooks\": {\n    \"Pre\": [\n      1 // mine\n    ]\n  } /* end */\n}", "{\n  \"flag\": true\n}\n",
}

func TestWithdrawRestoresEveryByte(t *testing.T) {
	for _, text := range handWritten {
		doc, err := Edit("f", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		applied, err := doc.Apply([]Change{
			{Path: []string{"hooks", "Pre"}, Value: json.RawMessage(`{"x":[1]}`), Element: true},
			{Path: []string{"flag"}, Value: json.RawMessage(`false`)},
		})
		if err != nil {
			t.Fatal(err)
		}
		if doc, err = Edit("f", doc.Bytes()); err != nil || doc.Get("flag").Raw != "false" || !strings.HasSuffix(doc.Get("hooks", "Pre").Raw, `{"x":[1]}]`) {
			t.Fatalf("%q after Apply: %v", text, err)
		}
		if err := doc.Withdraw(applied); err != nil || string(doc.Bytes()) != text {
			t.Errorf("got %q, %v; want %q", doc.Bytes(), err, text)
		}
	}
}

func TestSyntaxErrorLocatesTheFaultAndQuotesNoValue(t *testing.T) {
	_, err := Parse("f.json", []byte("{\n  \"token\": hunter2\n}"))
	if !errors.Is(err, ErrSyntax) || !strings.HasPrefix(err.Error(), "f.json:2:12: ") || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("err = %v", err)
	}
}

func TestInputPastALimitIsRefused(t *testing.T) {
	if _, err := Parse("f", []byte(strings.Repeat("[", 1<<20))); !errors.Is(err, ErrLimit) {
		t.Errorf("deep: %v", err)
	}
	path := filepath.Join(t.TempDir(), "huge")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, MaxSize+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(path); !errors.Is(err, ErrLimit) {
		t.Errorf("large: %v", err)
	}
}

func FuzzEdit(f *testing.F) {
	for _, text := range append(handWritten, "", "// only", "{} // end", `{"a":null}`) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := Edit("f", []byte(text))
		if err != nil || doc.Set([]string{"a", "b"}, json.RawMessage(`[7]`)) != nil {
			return
		}
		if doc, err = Edit("f", doc.Bytes()); err != nil || doc.Get("a", "b").Raw != "[7]" {
			t.Fatalf("after Set: %v", err)
		}
		doc.Delete("a")
		if root, err := Parse("f", doc.Bytes()); err != nil || Get(root, "a").Exists() {
			t.Fatalf("after Delete: %q, %v", doc.Bytes(), err)
		}
	})
}
