package mcpcfg_test

import (
	"context"
	"fmt"
	"log"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

func Example() {
	defer testenv.EnterProject()()
	found, err := mcpcfg.Discover(context.Background(), ".", nil)
	if err != nil {
		log.Fatal(err)
	}
	servers, _ := mcpcfg.Merge(found.Servers, nil)
	for _, s := range servers {
		fmt.Println(s.Name, s.Source)
	}
	// Output:
	// filesystem user
	// playwright user
}

func ExampleClient_Render() {
	config, _, err := mcpcfg.Codex().Render([]mcpcfg.Server{{
		Name: "docs", URL: "https://example.com/mcp",
		Headers: map[string]string{"Authorization": "Bearer ${DOCS_TOKEN}"},
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", config)
	// Output:
	// [mcp_servers.docs]
	// url = "https://example.com/mcp"
	// bearer_token_env_var = "DOCS_TOKEN"
}

// A host adds a client by describing its files.
func ExampleClient() {
	editor := mcpcfg.Client{
		Name: "editor", Title: "My Editor",
		Key: []string{"context_servers"}, ProjectFiles: []string{".editor/settings.json"},
	}
	clients := append(mcpcfg.KnownClients(), editor) // for workspace.Options.Clients
	found, err := clients.Named("editor")
	fmt.Println(found.Title, err)
	// Output: My Editor <nil>
}
