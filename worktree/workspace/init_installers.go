package workspace

import "slices"

// installer is how one package manager installs from its lock file.
type installer struct {
	// folder is what it makes. Of two installers that make the same, the first is used.
	folder, lockFile, run string
	// alsoReads are inputs besides the lock file. Those that the project lacks are left out.
	alsoReads []string
	// readsSourceIf holds a regular expression for each glob of files. A match is a sign
	// that the install reads more than can be listed.
	readsSourceIf map[string]string
	// follow, if set, finds the inputs that the project's own files name.
	follow func(projectFiles) (more []string, known bool)
}

// anyContent is the sign for a file whose presence is enough.
const anyContent = ``

// versionFiles choose the interpreter under mise and asdf, for any language.
var versionFiles = []string{".tool-versions", "mise.toml", ".mise.toml"}

func installers() []installer {
	return []installer{
		nodeInstaller("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm-workspace.yaml", "package.yaml", "package.json5", ".pnpmfile.*"),
		nodeInstaller("yarn.lock", "yarn install --frozen-lockfile", ".yarnrc", ".yarnrc.yml", ".yarnclean", ".yarn"),
		nodeInstaller("bun.lock", "bun install --frozen-lockfile", "bunfig.toml"),
		nodeInstaller("bun.lockb", "bun install --frozen-lockfile", "bunfig.toml"),
		nodeInstaller("npm-shrinkwrap.json", "npm ci"),
		nodeInstaller("package-lock.json", "npm ci"),
		pythonProjectInstaller("uv.lock", "uv sync --frozen", "uv.toml", `source = \{ (directory|path) =|registry = "[^:"]*"`),
		pythonProjectInstaller("poetry.lock", "POETRY_VIRTUALENVS_IN_PROJECT=1 poetry install", "poetry.toml", `type = "(directory|file)"`),
		{
			folder:    ".venv",
			lockFile:  "requirements.txt",
			run:       "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
			alsoReads: slices.Concat([]string{".python-version"}, versionFiles),
			follow:    followRequirements,
		},
		{
			folder:        "vendor/bundle",
			lockFile:      "Gemfile.lock",
			run:           "bundle config set --local path vendor/bundle && bundle install",
			alsoReads:     slices.Concat([]string{"Gemfile", "*.gemspec", ".ruby-version", ".bundle/config", "vendor/cache"}, versionFiles),
			readsSourceIf: map[string]string{"Gemfile": `eval|require_relative|\bload\b|File\.|Dir[.\[]`, "*.gemspec": `\.extensions\b`},
		},
		{
			folder:    "vendor",
			lockFile:  "composer.lock",
			run:       "composer install",
			alsoReads: slices.Concat([]string{"composer.json", "auth.json", "patches", "*.patch", "*patches*.json"}, versionFiles),
			readsSourceIf: map[string]string{
				// A class map lists the project's own classes.
				"composer.json": `"(classmap|classmap-authoritative|optimize-autoloader|merge-plugin|(pre|post)-(install-cmd|autoload-dump|package-install))"|"type"\s*:\s*"(path|artifact)"`,
			},
		},
	}
}

// nodeInstaller adds what they all read. package.json stands for each workspace's too.
func nodeInstaller(lockFile, run string, alsoReads ...string) installer {
	common := []string{"package.json", ".npmrc", ".nvmrc", ".node-version", "patches", "*.patch", "*.tgz"}
	const copiesLocalPackages = `(?i)inject-?workspace-?packages|install-links|pnpmfile`
	return installer{
		folder:    "node_modules",
		lockFile:  lockFile,
		run:       run,
		alsoReads: slices.Concat(common, alsoReads, versionFiles),
		readsSourceIf: map[string]string{
			"package.json":        `"(file|exec):|"injected"|[dD]ependencies"\s*:\s*\{[^}]*:\s*"\.{1,2}/`,
			"binding.gyp":         anyContent, // It is built with no script to say so.
			".npmrc":              copiesLocalPackages,
			"pnpm-workspace.yaml": copiesLocalPackages + `|\bfile:`,
		},
		follow: followNodeScripts,
	}
}

// pythonProjectInstaller is for one that also installs the project itself. That is only
// a link to its source, unless there is something to compile or to compute.
func pythonProjectInstaller(lockFile, run, settings, localPackage string) installer {
	signs := map[string]string{
		lockFile:         localPackage,
		"setup.py":       anyContent,
		"pyproject.toml": `(?m)maturin|scikit.build|meson|ext-modules|hatch\.build\..*hooks|poetry\.build|^\s*(dynamic|build)\s*=`,
	}
	return installer{
		folder:        ".venv",
		lockFile:      lockFile,
		run:           run,
		alsoReads:     slices.Concat([]string{"pyproject.toml", "setup.cfg", settings, ".python-version"}, versionFiles),
		readsSourceIf: signs,
	}
}
