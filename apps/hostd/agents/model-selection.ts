const MAX_LISTED_MODELS = 8;

interface ModelName {
  provider: string;
  id: string;
}

/** `name` is `PROVIDER/ID`, or an id that only one provider has. */
export function selectModel<Model extends ModelName>(models: Model[], name: string): Model {
  const getFullName = ({ provider, id }: ModelName): string => `${provider}/${id}`;
  const exact = models.find((model) => getFullName(model) === name);
  const matches = exact ? [exact] : models.filter(({ id }) => id === name);
  if (matches.length === 1) return matches[0]!;
  const candidates = (matches.length > 0 ? matches : models).slice(0, MAX_LISTED_MODELS).map(getFullName).join(', ');
  throw new Error(
    `the model "${name}" is ${matches.length > 0 ? 'ambiguous' : 'not available'}; the choices include ${candidates}`,
  );
}
