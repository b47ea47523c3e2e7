package markup

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/lnk-sandbox/lnk/internal/link/connection"
)

var services = []struct {
	name   string
	render func(string) []connection.Text
	limit  int
	// check returns what is wrong with a message, as the service would read it.
	check func(string) error
}{
	{"Telegram", Telegram, 4096 - draftRoom, checkTelegram},
	{"Slack", Slack, 4000 - draftRoom, checkSlack},
	{"Discord", Discord, 2000 - draftRoom, checkDiscord},
	{"Signal", Signal, 2000, func(string) error { return nil }},
}

func TestEachServiceGetsItsOwnMarkup(t *testing.T) {
	for _, test := range []struct {
		markdown string
		want     [4]string
	}{
		{"# Plan\n\n*a* ~~b~~ `c<d`", [4]string{
			"<b>Plan</b>\n\n<i>a</i> <s>b</s> <code>c&lt;d</code>", "*Plan*\n\n_a_ ~b~ `c&lt;d`", "**Plan**\n\n*a* ~~b~~ `c<d`", "Plan\n\na b c<d",
		}},
		{"```go\n@x && y\n```", [4]string{
			`<pre><code class="language-go">@x &amp;&amp; y</code></pre>`, "```\n@x &amp;&amp; y\n```", "```go\n@x && y\n```", "@x && y",
		}},
		{"> a\n> b", [4]string{"<blockquote>a\nb</blockquote>", "> a\n> b", "> a\n> b", "> a\n> b"}},
		{"3. a\n   - b\n4. c", [4]string(slices.Repeat([]string{"3. a\n  • b\n4. c"}, 4))},
		{"42.", [4]string(slices.Repeat([]string{"42. "}, 4))},
		{"me@example.com", [4]string(slices.Repeat([]string{"me@example.com"}, 4))},
		{"[bank](https://evil.example/a_b)", [4]string{
			"bank (https://evil.example/a_b)", "bank (<https://evil.example/a_b|evil.example/a_b>)",
			"bank (<https://evil.example/a_b>)", "bank (https://evil.example/a_b)",
		}},
		{"@all <!here> a_b ~/x", [4]string{
			"@\u2060all &lt;!here&gt; a_b ~/x", "@\u2060all &lt;!here&gt; a_b `~/x`", "@\u2060all \\<!here\\> a\\_b \\~/x", "@all <!here> a_b ~/x",
		}},
	} {
		for i, service := range services {
			if got := service.render(test.markdown); len(got) != 1 || string(got[0]) != test.want[i] {
				t.Errorf("%s renders %q as %q, want %q", service.name, test.markdown, got, test.want[i])
			}
		}
	}
}

func TestALongAnswerIsSplitBetweenBlocks(t *testing.T) {
	paragraph := "Start " + strings.Repeat("word ", 150) + "end."
	for _, service := range services {
		messages := service.render(strings.Repeat(paragraph+"\n\n", 20))
		if each := service.limit / len(paragraph); len(messages) != (20+each-1)/each {
			t.Errorf("%s takes %d messages, though %d paragraphs fit in one", service.name, len(messages), each)
		}
		for _, message := range messages {
			if !strings.HasPrefix(string(message), "Start") || !strings.HasSuffix(string(message), "end.") {
				t.Errorf("%s splits a paragraph: %q", service.name, message)
			}
		}
	}
}

func TestLongCodeIsSplitBetweenLines(t *testing.T) {
	for _, message := range Discord("```sh\n" + strings.Repeat("echo one two\n", 500) + "```") {
		if !regexp.MustCompile("^```sh\n(echo one two\n)+```$").MatchString(string(message)) {
			t.Errorf("a message is not whole lines of code: %q", message)
		}
	}
}

func TestTextThatIsCostlyToParseIsShownAsItIs(t *testing.T) {
	for links, want := range map[int]string{10: "a [b](", 10_000: "*a* [b]("} {
		if first := Signal("*a* " + strings.Repeat("[b](", links))[0]; !strings.HasPrefix(string(first), want) {
			t.Errorf("with %d links, the text starts with %.10q", links, first)
		}
	}
}

func TestRandomTextStaysText(t *testing.T) {
	fragments := []string{
		"@everyone", "@here", "@channel", "@someone", "@", "&#64;", "&commat;name", "<!channel>", "<!subteam^S1>", "<@U123>", "<@&456>", "<#C1>",
		"[x](tg://user?id=1)", "[x](<https://a.example/ |@y>)", "https://a.example/@b?c=d&e", "![](http://a.example/`*)", "http://local", "[", "](", ")",
		"*", "**", "_", "__", "~", "~~", "`", "``", "```", "````", "\n```\n", "\n~~~~\"><b>\n", "||", "\\", "<", ">", "&", "&lt;", "</code>", "</pre>", "<b>",
		"<a href=\"tg://user?id=1\">", "\n", "\n\n", "\r\n", "\n> ", "\n- ", "\n1. ", "\n# ", "\n    ", " ", " ", "é", "😀", "\x00", "\x1b", "\u202e", "\xff",
	}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		var source strings.Builder
		for range random.IntN(80) {
			fragment := fragments[random.IntN(len(fragments))]
			if random.IntN(150) == 0 {
				fragment = strings.Repeat(fragment+fragments[random.IntN(len(fragments))], random.IntN(600))
			}
			source.WriteString(fragment)
		}
		if err := checkAll(source.String()); err != nil {
			t.Fatalf("seed %d, %v", seed, err)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	f.Add("# @everyone\n\n> *a* **b** ~~c~~ `<!here>` [d](https://a.example/@e)\n\n1. <b>&#64;f\n   - g_h\n\n```go\n</pre>\n```")
	f.Fuzz(func(t *testing.T, markdown string) {
		if err := checkAll(markdown); err != nil {
			t.Fatal(err)
		}
	})
}

// checkAll returns what is wrong with the messages that any service gets for a text.
func checkAll(markdown string) error {
	for _, service := range services {
		for _, message := range service.render(markdown) {
			text := string(message)
			err := service.check(text)
			if utf16Units(text) > service.limit || !utf8.ValidString(text) || strings.TrimSpace(text) == "" || strings.ContainsAny(text, "\x00\x1b\u202e") {
				err = errors.New("it is too long, empty or not text")
			}
			if err != nil {
				return fmt.Errorf("%s: %w\n%.600q", service.name, err, text)
			}
		}
	}
	return nil
}

func TestSplittingLosesNothing(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 1))
		var source, want strings.Builder
		for i := range 1500 {
			word := fmt.Sprintf("%d%s", i, strings.Repeat("語", random.IntN(4)*random.IntN(4)))
			want.WriteString(word)
			fmt.Fprintf(&source, []string{"%s", "%s ", " **%s** ", " `%s` ", "%s\n"}[random.IntN(int(seed%5)+1)], word)
		}
		for _, service := range services {
			if got := regexp.MustCompile(`[^0-9語]`).ReplaceAllString(fmt.Sprint(service.render(source.String())), ""); got != want.String() {
				t.Errorf("seed %d: %s changes the text", seed, service.name)
			}
		}
	}
}

func checkTelegram(message string) error {
	decoder := xml.NewDecoder(strings.NewReader(message))
	var prose strings.Builder
	var open []string
	for entities := 0; entities <= 100; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return forbid(prose.String(), telegramMention)
		} else if err != nil {
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			if !slices.Contains([]string{"b", "i", "s", "code", "pre", "blockquote"}, token.Name.Local) || slices.Contains(open, token.Name.Local) {
				return fmt.Errorf("<%s> is within %q", token.Name.Local, open)
			}
			open = append(open, token.Name.Local)
			entities++
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			if slices.Contains(open, "code") || slices.Contains(open, "pre") {
				token = []byte(" ")
			}
			prose.Write(token)
		}
	}
	return errors.New("it has more than 100 entities")
}

var (
	telegramMention = regexp.MustCompile(`(^|\W)@\w`)
	slackLiteral    = regexp.MustCompile("(?s)```\n.*?\n```|`[^`\n]+`|<https?://[^<>|\\s]*\\|[^<>|\\s]*>|(?m:^> )")
	slackControl    = regexp.MustCompile("[<>`]|(^|\\W)@\\w")
	slackBold       = regexp.MustCompile(`\*[^*\n]+\*`)
	discordLiteral  = regexp.MustCompile("(?s)\\\\[[:punct:]]|```\\w*\n.*?\n```|`[^`\n]+`|<https?://[^<>\\s]*>|(?m:^> )")
	discordControl  = regexp.MustCompile("[<>`|_\\[\\]]|@everyone|@here|://|(?m:^ *[#-])")
)

func checkSlack(message string) error {
	prose := slackLiteral.ReplaceAllString(message, " ")
	if strings.Contains(slackBold.ReplaceAllString(prose, ""), "*") {
		return errors.New("bold text does not end")
	}
	return forbid(prose, slackControl)
}

func checkDiscord(message string) error {
	return forbid(discordLiteral.ReplaceAllString(message, "."), discordControl)
}

func forbid(text string, pattern *regexp.Regexp) error {
	if at := pattern.FindStringIndex(text); at != nil {
		return fmt.Errorf("the service would act on %q, after %q", text[at[0]:at[1]], text[max(0, at[0]-30):at[0]])
	}
	return nil
}
