package drivers

import (
	"testing"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/testenv"
)

func TestOnlyALoginInTheKeychainIsLostToAPrivateConfigDir(t *testing.T) {
	w := testenv.New(t)
	w.Write(w.Path("file/.credentials.json"), "{}")
	w.Write(w.Path("helper/settings.json"), `{"apiKeyHelper": "print-key"}`)
	w.Write(w.Path("cloud/settings.json"), `{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}`)
	for dir, want := range map[string]bool{"keychain": true, "file": false, "helper": false, "cloud": false} {
		testenv.Equal(t, losesKeychainLogin("darwin", nil, w.Path(dir)), want)
	}
	testenv.Equal(t, losesKeychainLogin("linux", nil, w.Path("keychain")), false)
	testenv.Equal(t, losesKeychainLogin("darwin", environ.Env{"CLAUDE_CODE_OAUTH_TOKEN=made-up"}, w.Path("keychain")), false)
}
