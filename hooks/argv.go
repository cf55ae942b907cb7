package hooks

import "errors"

// checkArgv holds an argv list to the same rules as a shell command's words,
// in every way that its templates can render.
func checkArgv(argv []*template) error {
	lists := [][]string{nil} // one list, which is empty so far
	for _, t := range argv {
		if t == nil {
			return nil // The template did not parse, and that is reported already.
		}
		var choices [][]string
		for _, pieces := range possibleRenderings(t.Root) {
			choices = append(choices, []string{wordToCheck(pieces)})
		}
		lists = combine(lists, choices)
	}
	for _, words := range lists {
		if err := checkWords(words); err != nil {
			return err
		}
	}
	return nil
}

// renderArgv fills in an argv list and checks the result. [checkArgv] cannot
// know what raw prints, nor try every mix of very many branches.
func renderArgv(argv []*template, vars Vars) ([]string, error) {
	var words, toCheck []string
	var errs []error
	for _, t := range argv {
		pieces, err := t.render(vars)
		errs = append(errs, err)
		words = append(words, joinPieces(pieces))
		toCheck = append(toCheck, wordToCheck(pieces))
	}
	errs = append(errs, checkWords(toCheck))
	return words, errors.Join(errs...)
}

// wordToCheck joins the pieces of one word, with [unknownText] for each value
// that could be code.
func wordToCheck(pieces []piece) string {
	word := ""
	for _, p := range pieces {
		if p.kind == anyValue {
			word += unknownText
		} else {
			word += p.text
		}
	}
	return word
}
