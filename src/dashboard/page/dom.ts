import { printableLines } from '../../protocol/text.ts';

/** A string is always text. What is false or missing is left out. */
export type Content = Node | string | number | false | undefined;

function nodesOf(contents: Content[]): Node[] {
  return contents
    .filter((content) => content !== false && content !== undefined && content !== '')
    .map((content) =>
      content instanceof Node ? content : document.createTextNode(printableLines(String(content), Infinity)),
    );
}

/** `kind` is a tag with its classes, as in "span.muted". */
export function element(kind: string, ...contents: Content[]): HTMLElement {
  const [tag = '', ...classes] = kind.split('.');
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...nodesOf(contents));
  return made;
}

export function withAttributes(
  target: HTMLElement,
  attributes: Record<string, string | number | boolean>,
): HTMLElement {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, String(value));
  return target;
}

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** Changes only what differs, so that a live update disturbs neither the focus, a selection nor a click. */
export function show(container: Node, ...contents: Content[]): void {
  const wanted = nodesOf(contents);
  const present = [...container.childNodes];
  for (const surplus of present.slice(wanted.length)) surplus.remove();
  wanted.forEach((node, at) => {
    const old = present[at];
    if (!old) container.appendChild(node);
    else if (old instanceof Element && node instanceof Element && old.tagName === node.tagName)
      reshape(old, node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
}

function reshape(old: Element, wanted: Element): void {
  if (old.isEqualNode(wanted)) return;
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    // The content policy forbids setting a style as an attribute.
    if (name === 'style') (old as HTMLElement).style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  show(old, ...wanted.childNodes);
}
