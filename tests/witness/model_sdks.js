// The Node SDKs of OpenAI and Anthropic. For each call it prints the words, and the tokens in and out.
const OpenAI = require("../links/node_modules/openai");
const Anthropic = require("../links/node_modules/@anthropic-ai/sdk");

const { url, prompts } = JSON.parse(process.argv[2]);
const openai = new OpenAI({ apiKey: "dummy", baseURL: `${url}/v1` });
const anthropic = new Anthropic({ apiKey: "dummy", baseURL: url });

const input = () => ({ model: "m", input: prompts.shift() });
const chat = () => ({ model: "m", max_tokens: 50, messages: [{ role: "user", content: prompts.shift() }] });
const seen = (text, usage) => [
  text.trim().split(" ").length,
  usage.prompt_tokens ?? usage.input_tokens,
  usage.completion_tokens ?? usage.output_tokens,
];
const completion = ({ choices, usage }) => seen(choices[0].message.content, usage);
const response = ({ output, usage }) => seen(output[0].content[0].text, usage);
const message = ({ content, usage }) => seen(content[0].text, usage);

(async () => {
  const withUsage = { stream_options: { include_usage: true } };
  const vectors = await openai.embeddings.create(input());
  const results = {
    embeddings: [vectors.data[0].embedding, vectors.usage.prompt_tokens],
    "chat plain": completion(await openai.chat.completions.create(chat())),
    "chat streamed": completion(await openai.chat.completions.stream({ ...chat(), ...withUsage }).finalChatCompletion()),
    "responses plain": response(await openai.responses.create(input())),
    "responses streamed": response(await openai.responses.stream(input()).finalResponse()),
    "messages plain": message(await anthropic.messages.create(chat())),
    "messages streamed": message(await anthropic.messages.stream(chat()).finalMessage()),
  };
  await openai.chat.completions.create(chat());
  console.log(JSON.stringify(results));
})();
