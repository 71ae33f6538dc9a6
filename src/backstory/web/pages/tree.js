import { h } from "vue";

export default {
  props: { tree: { type: String, default: '["div",{},[]]' } },
  inheritAttrs: false,
  computed: {
    parsed() {
      return JSON.parse(this.tree);
    },
  },
  render() {
    const draw = (node) => {
      if (typeof node === "string") return node;
      const [tag, attributes, children] = node;
      if (tag === "slot") return this.$slots[attributes.name]?.();
      return h(tag, { ...attributes }, children.map(draw));
    };
    return draw(this.parsed);
  },
  mounted: () => backstory.drawn(),
  updated: () => backstory.drawn(),
};
