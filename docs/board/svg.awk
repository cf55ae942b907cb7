# Draws the output of `tmux capture-pane -e` as SVG. Set columns and rows with -v.
# Run it with LC_ALL=C, so that every awk counts bytes.

BEGIN {
  cellWidth = 9
  cellHeight = 20
  baseline = 15 # from the top of a cell
  margin = 16
  background = "#161b22"
  foreground = "#e6edf3"
  # The colours of the codes 31 to 36: red, green, yellow, blue, magenta and cyan.
  split("#ff7b72 #56d364 #e3b341 #79c0ff #d2a8ff #56d4dd", palette, " ")
  setStyle(0)

  width = columns * cellWidth + 2 * margin
  height = rows * cellHeight + 2 * margin
  printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\"", width, height, width, height
  print " font-family=\"Menlo, 'DejaVu Sans Mono', Consolas, monospace\" font-size=\"15\">"
  print "<title>spawner board</title>"
  printf "<rect width=\"%d\" height=\"%d\" rx=\"8\" fill=\"%s\"/>\n", width, height, background
}

# A row is runs of text, with codes between them that change the style.
{
  column = 0
  rest = $0
  while (match(rest, /\033\[[0-9;]*m/)) {
    text = substr(rest, 1, RSTART - 1)
    count = split(substr(rest, RSTART + 2, RLENGTH - 3), codes, ";")
    rest = substr(rest, RSTART + RLENGTH)
    draw(text)
    for (i = 1; i <= count; i++) setStyle(codes[i] + 0)
  }
  draw(rest)
}

END { print "</svg>" }

function setStyle(code) {
  if (code == 0 || code == 22) bold = faint = 0
  if (code == 0 || code == 27) inverse = 0
  if (code == 0 || code == 39) colour = foreground
  if (code == 1) bold = 1
  if (code == 2) faint = 1
  if (code == 7) inverse = 1
  if (code >= 31 && code <= 36) colour = palette[code - 30]
}

# draw puts text at the current column, and moves past it.
function draw(text,    x, y, span, style) {
  x = margin + column * cellWidth
  y = margin + (NR - 1) * cellHeight
  span = cells(text) * cellWidth
  column += cells(text)
  if (inverse && span > 0) {
    printf "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n", x, y, span, cellHeight, colour
  }

  # Some viewers drop the spaces at either end of a text, so place it without them.
  if (!match(text, /[^ ](.*[^ ])?/)) return
  x += (RSTART - 1) * cellWidth
  text = substr(text, RSTART, RLENGTH)
  span = cells(text) * cellWidth

  style = "fill=\"" (inverse ? background : colour) "\""
  if (bold) style = style " font-weight=\"bold\""
  if (faint) style = style " opacity=\"0.65\""
  # textLength keeps the columns in line, whatever font the reader has.
  printf "<text x=\"%d\" y=\"%d\" textLength=\"%d\" %s>%s</text>\n", x, y + baseline, span, style, escape(text)
}

# cells counts characters. In UTF-8, the bytes 128 to 191 only continue one.
function cells(text) {
  gsub(/[\200-\277]/, "", text)
  return length(text)
}

function escape(text) {
  gsub(/&/, "\\&amp;", text)
  gsub(/</, "\\&lt;", text)
  gsub(/ /, "\302\240", text) # SVG would collapse plain spaces, but keeps no-break ones.
  return text
}
