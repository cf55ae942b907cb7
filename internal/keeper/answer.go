package keeper

import (
	"slices"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// fit checks that an answer suits its question, and gives each choice by its text.
func fit(answer drivers.Answer, question drivers.Question) (drivers.Answer, error) {
	denies := !answer.Allow && len(answer.Choices) == 0
	switch {
	case question.Kind == drivers.AskDialog:
		return answer, fault.Errorf(drivers.ErrUnsupported, "only a person at the agent's window can answer that dialog; attach to it")
	case denies:
		return answer, nil
	case answer.Message != "":
		return answer, fault.Errorf(drivers.ErrInvalid, "only a denial takes a message")
	case question.Kind != drivers.AskChoice && len(answer.Choices) > 0:
		return answer, fault.Errorf(drivers.ErrInvalid, "a %s has no choices: allow it or deny it", question.Kind)
	case question.Kind != drivers.AskChoice:
		return answer, nil
	case answer.Allow || len(answer.Choices) != len(question.Items):
		return answer, fault.Errorf(drivers.ErrInvalid, "the question takes one choice for each of its %d items, or a denial", len(question.Items))
	}
	for i, item := range question.Items {
		chosen, ok := choose(item, answer.Choices[i])
		if !ok {
			return answer, fault.Errorf(drivers.ErrInvalid, "%q is not a choice for %q: there are %q", answer.Choices[i], item.Text, item.Choices)
		}
		answer.Choices[i] = chosen
	}
	return answer, nil
}

func choose(item drivers.Item, given string) (string, bool) {
	chosen, ok := chooseOne(item.Choices, given)
	if ok || !item.Multiple {
		return chosen, ok
	}
	var all []string
	for part := range strings.SplitSeq(given, ",") {
		chosen, ok := chooseOne(item.Choices, part)
		if !ok {
			return "", false
		}
		all = append(all, chosen)
	}
	return strings.Join(all, ", "), true
}

// chooseOne goes by a choice's text before its number, as the text may be a number.
func chooseOne(choices []string, given string) (string, bool) {
	given = strings.TrimSpace(given)
	if slices.Contains(choices, given) {
		return given, true
	}
	for _, choice := range choices {
		if strings.EqualFold(choice, given) {
			return choice, true
		}
	}
	number, err := strconv.Atoi(given)
	if err != nil || number < 1 || number > len(choices) {
		return "", false
	}
	return choices[number-1], true
}
